#include "families/blocks/attention.h"
#include "families/blocks/deepseek_experts.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

void deepseek_moe(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 102400, "max_position_embeddings": 2048, "rms_norm_eps": 1e-6, "rope_theta": 10000,
    "first_k_dense_replace": 0})";
  const DecoderBuilder decoder(source, model, "deepseek", {.defaults = kDefaults});
  decoder.config().require_flag("attention_bias", false);
  decoder.config().require_flag("norm_topk_prob", false);
  decoder.config().require_text("scoring_func", {"softmax"});
  require_square_attention(decoder);
  const DeepSeekExperts experts(decoder, {});
  add_rope(decoder);
  add_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.interleave_rope = true});
    experts.add_to(layer);
  }
}

const Registration kDeepSeekMoe = {
    Family{.name = "DeepSeekMoE",
           .kind = FamilyKind::moe,
           .classes = {"DeepseekForCausalLM"},
           .model_types = {"deepseek"},
           .architectures = {"deepseek"},
           .convert = deepseek_moe,
           .uncompared = {"DeepseekForCausalLM"}},
    Architecture{.name = "deepseek",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "ffn_norm"}},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
