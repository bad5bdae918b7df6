#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

void olmoe(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 50304, "max_position_embeddings": 4096, "rms_norm_eps": 1e-5, "rope_theta": 10000,
    "num_experts": 64, "num_experts_per_tok": 8})";
  const DecoderBuilder decoder(source, model, "olmoe", {.defaults = kDefaults});
  const Experts experts = declare_experts(decoder, "intermediate_size");
  decoder.config().require_flag("attention_bias", false);
  decoder.config().require_flag("norm_topk_prob", false);
  decoder.config().require_unset("clip_qkv");
  require_square_attention(decoder);
  require_ungrouped_attention(decoder);
  add_rope(decoder);
  add_embeddings(decoder, {.head = Head::required});

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.qk_norm = QkNorm::whole});
    add_experts(layer, experts);
  }
}

const Registration kOlmoe = {
    Family{.name = "OLMoE",
           .kind = FamilyKind::moe,
           .classes = {"OlmoeForCausalLM"},
           .model_types = {"olmoe"},
           .architectures = {"olmoe"},
           .convert = olmoe},
    Architecture{.name = "olmoe",
                 .oldest_build = kOldestBuild,
                 .tensors = {.model = {"output_norm", "output"},
                             .layer = {"attn_norm", "attn_output", "attn_k_norm", "ffn_norm"}},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
