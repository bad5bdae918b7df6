#pragma once

#include <vector>

#include "families/architecture.h"
#include "families/blocks/delta_attention.h"
#include "families/blocks/latent_attention.h"

namespace togguf::families {

ConvertTower kimi_vl_tower;
ConvertTower kimi_k25_tower;
ConvertTower kimi_k3_tower;

// The models from Kimi Linear on. The constructor writes the keys that all have.
class KimiHybrid {
 public:
  KimiHybrid(const Checkpoint& source, Model& model, std::string_view architecture, DeltaGates gates);

  bool attends(const LayerBuilder& layer) const { return attends_[layer.index]; }
  // Delta attention, or latent attention without positions, and the layer's two norms.
  void add_mixer(const LayerBuilder& layer) const;
  // Refuses a list of other layers than those with latent attention.
  void require_attending_layers(const Json& numbers) const;

  DecoderBuilder decoder;

 private:
  DeltaAttention delta_;
  LatentAttention latent_;
  std::vector<bool> attends_;
};

Architecture kimi_hybrid_record(std::string_view name, uint32_t oldest_build);

}  // namespace togguf::families
