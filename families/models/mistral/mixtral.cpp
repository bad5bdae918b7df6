#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

void mixtral(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 32000, "num_key_value_heads": 8, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5,
    "rope_theta": 1000000, "num_local_experts": 8, "num_experts_per_tok": 2})";
  const DecoderBuilder decoder(source, model, "llama", {.defaults = kDefaults});
  const Experts experts = declare_experts(decoder, "intermediate_size");
  note_ignored_window(decoder);
  add_rope(decoder, {.frequency_factors = true, .long_rope = true});
  add_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.interleave_rope = true});
    add_experts(layer, experts, {.module = sparse_block(layer), .names = kNumberedProjections});
  }
}

const Registration kMixtral = {
    Family{.name = "Mixtral",
           .kind = FamilyKind::moe,
           .classes = {"MixtralForCausalLM"},
           .model_types = {"mixtral"},
           .architectures = {"llama"},
           .convert = mixtral},
};

}  // namespace togguf::families
