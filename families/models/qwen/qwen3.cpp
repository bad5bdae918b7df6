#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/pooling.h"
#include "families/blocks/rope.h"
#include "families/models/qwen/qwen3_reranker.h"
#include "families/registry.h"

namespace togguf::families {

void qwen3(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 151936, "num_key_value_heads": 32, "head_dim": 128, "max_position_embeddings": 32768,
    "rms_norm_eps": 1e-6, "rope_theta": 10000, "sliding_window": 4096, "max_window_layers": 28})";
  const DecoderBuilder decoder(source, model, "qwen3", {.defaults = kDefaults});
  decoder.config().require_flag("attention_bias", false);
  require_full_attention(decoder);
  add_rope(decoder);
  if (is_qwen3_ranker(source)) {
    add_qwen3_ranking(decoder);
  } else {
    add_embeddings_or_pooling(decoder);
  }

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.qk_norm = QkNorm::per_head});
    add_feed_forward(layer);
  }
}

const Registration kQwen3 = {
    Family{.name = "Qwen3",
           .classes = {"Qwen3ForCausalLM", "Qwen3Model", "Qwen3ForSequenceClassification"},
           .model_types = {"qwen3"},
           .architectures = {"qwen3"},
           .convert = qwen3},
    Architecture{.name = "qwen3",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "attn_k_norm", "ffn_norm"}},
                 .lora = LoraLimits{},
                 .ollama = {.engine = OllamaEngine::own, .problem = kOllamaYarnDiffers, .has_problem = uses_yarn}},
};

}  // namespace togguf::families
