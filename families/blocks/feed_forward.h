#pragma once

#include <optional>

#include "families/blocks/decoder.h"

namespace togguf::families {

// llama.cpp's limit.
inline constexpr uint32_t kMaxExperts = 1024;

// The projections of a feed-forward network, as a checkpoint names them. `gate` is empty if there is none.
struct Projections {
  std::string_view gate = "gate_proj";
  std::string_view up = "up_proj";
  std::string_view down = "down_proj";
};

inline constexpr Projections kNumberedProjections = {.gate = "w1", .up = "w3", .down = "w2"};
inline constexpr Projections kUngatedProjections = {.gate = ""};
inline constexpr Projections kMegatronProjections = {.gate = "", .up = "dense_h_to_4h", .down = "dense_4h_to_h"};

struct FeedForwardOptions {
  std::string_view module = "mlp";
  Projections names;
  std::optional<uint64_t> width;  // the layer's feed_forward size otherwise
  bool bias = false;
  std::string_view suffix;    // of the GGUF names: "_shexp" for a shared expert
  bool may_be_fused = false;  // as gate_up_proj: the gate's rows and then the others, without a bias
};

void add_feed_forward(const LayerBuilder& layer, const FeedForwardOptions& options = {});

struct Experts {
  uint64_t count;
  uint64_t used;
  uint64_t width;
};

// Reads the numbers of experts in any family's spelling and their width from `width_key`, and writes their keys.
Experts declare_experts(const DecoderBuilder& decoder, std::string_view width_key = "moe_intermediate_size");
// The same from another object than the language model's config.
Experts declare_experts(const DecoderBuilder& decoder, const Config& config, std::string_view width_key);

// The numbers are llama.cpp's.
enum class Gating : uint32_t { softmax = 1, sigmoid = 2, sqrt_softplus = 4 };

// Writes the keys of DeepSeek's router: the groups, norm_topk_prob and routed_scaling_factor.
void declare_routing(const DecoderBuilder& decoder, const Experts& experts, Gating gating);

struct ExpertOptions {
  std::string_view module = "mlp";
  std::string_view router = "gate";  // empty if the family adds it
  Projections names;
};

// "block_sparse_moe", as Mixtral's kin were published, or "mlp", as transformers 5 can save them.
std::string_view sparse_block(const LayerBuilder& layer);

// Adds the router and the stacked experts. MODULE.experts may hold one module for each expert, or the fused tensors
// gate_up_proj and down_proj, transposed or not.
void add_experts(const LayerBuilder& layer, const Experts& experts, const ExpertOptions& options = {});

}  // namespace togguf::families
