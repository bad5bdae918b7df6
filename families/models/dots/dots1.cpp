#include "families/blocks/attention.h"
#include "families/blocks/deepseek_experts.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

void dots1(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 152064, "num_key_value_heads": 32, "max_position_embeddings": 2048, "rms_norm_eps": 1e-6,
    "rope_theta": 10000, "first_k_dense_replace": 0, "moe_intermediate_size": 1408, "topk_group": 1,
    "sliding_window": 4096, "max_window_layers": 62, "use_sliding_window": true})";
  const DecoderBuilder decoder(source, model, "dots1", {.defaults = kDefaults});
  decoder.config().require_flag("attention_bias", false);
  require_ungrouped_attention(decoder);
  require_full_attention(decoder);
  const DeepSeekExperts experts(decoder, {.gating = Gating::sigmoid, .selection_bias = true});
  add_rope(decoder);
  add_embeddings(decoder, {.head = Head::required});

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.qk_norm = QkNorm::per_head});
    experts.add_to(layer);
  }
}

const Registration kDots1 = {
    Family{.name = "dots.llm1",
           .kind = FamilyKind::moe,
           .classes = {"Dots1ForCausalLM"},
           .model_types = {"dots1"},
           .architectures = {"dots1"},
           .convert = dots1},
    Architecture{.name = "dots1",
                 .oldest_build = kOldestBuild,
                 .tensors = {.model = {"output_norm", "output"},
                             .layer = {"attn_norm", "attn_output", "attn_k_norm", "ffn_norm"}},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
