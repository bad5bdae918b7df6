#pragma once

#include <vector>

#include "families/architecture.h"
#include "families/blocks/decoder.h"

namespace togguf::families {

struct DeltaNetOptions {
  bool sigmoid_gate = false;                           // on the output, in place of SiLU
  std::string_view attention_type = "full_attention";  // in layer_types
};

// The token mixers of Qwen3-Next and Qwen3.5: gated DeltaNet, and gated attention in every Nth layer.
class DeltaNet {
 public:
  enum class Layout {
    fused,     // Qwen3-Next: in_proj_qkvz and in_proj_ba
    separate,  // Qwen3.5: in_proj_qkv, in_proj_z, in_proj_b and in_proj_a
  };

  // Writes the keys.
  DeltaNet(const DecoderBuilder& decoder, Layout layout, const DeltaNetOptions& options = {});

  // Adds the mixer and the layer's two norms. Layers past the model's own attend.
  void add_to(const LayerBuilder& layer) const;
  void add_without_norms(const LayerBuilder& layer) const;

  bool is_linear(uint32_t layer) const { return layer < linear_.size() && linear_[layer]; }

 private:
  void add_linear_attention(const LayerBuilder& layer) const;
  void add_fused_inputs(const ModuleBuilder& source, uint64_t hidden) const;
  void add_separate_inputs(const ModuleBuilder& source, uint64_t hidden) const;
  View in_head_order(const View& view, size_t axis) const;
  View values_in_head_order(const View& channels) const;

  Layout layout_;
  uint64_t key_heads_;
  uint64_t value_heads_;
  uint64_t head_;
  uint64_t kernel_;
  std::vector<bool> linear_;
};

// For the record of an architecture with these layers.
RequiredTensors delta_net_tensors();

}  // namespace togguf::families
