#include "families/blocks/attention.h"
#include "families/blocks/deepseek_experts.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

// DeepSeek V2's experts with plain multi-head attention.
void deepseek_ocr(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 102400, "max_position_embeddings": 2048, "rms_norm_eps": 1e-6, "rope_theta": 10000,
    "first_k_dense_replace": 0, "routed_scaling_factor": 1, "use_mla": true})";
  const DecoderBuilder decoder(source, model, "deepseek2-ocr", {.defaults = kDefaults});
  const Config& config = decoder.config();
  config.require_flag("use_mla", false);
  config.require_flag("attention_bias", false);
  config.require_text("scoring_func", {"softmax"});
  config.require_text("topk_method", {"greedy"});
  config.require_number("num_key_value_heads", static_cast<double>(decoder.sizes.heads));
  // The model either normalizes the experts' weights or scales them.
  if (config.flag("norm_topk_prob")) config.require_number("routed_scaling_factor", 1);
  require_square_attention(decoder);
  if (const Rope rope = add_rope(decoder); rope.type != "default" || rope.base != 10000) {
    throw InputError(config.json().file(), "llama.cpp supports only unscaled RoPE with a rope_theta of 10000 here");
  }
  const DeepSeekExperts experts(decoder, {.gating = Gating::softmax});
  add_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer);
    experts.add_to(layer);
  }
}

ConvertTower deepseek_ocr_tower;

// The model takes its prompt bare, and without a template llama.cpp would wrap it in ChatML.
constexpr std::string_view kBarePrompt = "{% for m in messages %}{{m['content']}}{% endfor %}";

const Registration kDeepSeekOcr = {
    Family{.name = "DeepSeek-OCR",
           .kind = FamilyKind::vision,
           .classes = {"DeepseekOCRForCausalLM"},
           .architectures = {"deepseek2-ocr"},
           .convert = deepseek_ocr,
           .uncompared = {"DeepseekOCRForCausalLM"}},
    Architecture{.name = "deepseek2-ocr",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "ffn_norm"}},
                 .towers = {.vision = deepseek_ocr_tower,
                            .vision_modules = {"sam_model", "projector", "image_newline", "view_seperator"}},
                 .tokenizer = {.chat_template = kBarePrompt},
                 .lora = LoraLimits{.out_of_reach = {"attn_q", "attn_k", "attn_v", "output."}},
                 .ignores_scales = {"output", "attn_q", "attn_k", "attn_v"},
                 .ollama = {.problem = kOllamaFails}},
};

}  // namespace togguf::families
