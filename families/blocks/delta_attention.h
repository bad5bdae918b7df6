#pragma once

#include <optional>

#include "families/blocks/decoder.h"

namespace togguf::families {

// Which of the two gates, the one that forgets and the one on the output, pass through a space as narrow as a head.
enum class DeltaGates {
  low_rank,          // both: Kimi Linear
  low_rank_listed,   // both, and the loader takes the rates as a plain list: GLM-5.3
  full_rank_output,  // the first: Kimi K3
  full_rank,         // neither: Ling 3
};

// Kimi's delta attention (KDA): a linear attention that forgets at a rate of its own in each channel. llama.cpp takes
// a layer with no key-value heads for one of these.
class DeltaAttention {
 public:
  // Writes the keys of the sizes, from linear_attn_config or else from transformers' linear_* keys.
  DeltaAttention(const DecoderBuilder& decoder, DeltaGates gates);

  void add_to(const LayerBuilder& layer, std::string_view module = "self_attn") const;

 private:
  void add_forget_gate(const ModuleBuilder& gate, const Sizes& sizes) const;

  DeltaGates gates_;
  uint64_t head_;
  uint64_t kernel_;
};

// Published configs' linear_attn_config, or an empty one.
Config delta_settings(const Config& config);

// Writes the bound of a model whose logarithm of the forgetting rate is a sigmoid between it and 0.
void declare_delta_lower_bound(const DecoderBuilder& decoder, const Json& bound);

}  // namespace togguf::families
