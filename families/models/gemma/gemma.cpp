#include <algorithm>

#include "families/blocks/feed_forward.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"
#include "families/models/gemma/gemma_parts.h"
#include "families/registry.h"

namespace togguf::families {

void gemma(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 256000, "num_key_value_heads": 16, "head_dim": 256, "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-6, "rope_theta": 10000, "tie_word_embeddings": true})";
  const DecoderBuilder decoder(source, model, "gemma",
                               {.defaults = kDefaults, .activation = Activation::tanh_gelu, .norm_offset = 1});
  require_plain_gemma_attention(decoder.config());
  add_rope(decoder);
  add_embeddings(decoder, {.head = Head::tied});

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer);
    add_feed_forward(layer);
  }
}

void gemma2(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 256000, "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-6, "rope_theta": 10000, "tie_word_embeddings": true, "query_pre_attn_scalar": 256,
    "sliding_window": 4096, "attn_logit_softcapping": 50, "final_logit_softcapping": 30})";
  const DecoderBuilder decoder(source, model, "gemma2",
                               {.defaults = kDefaults, .activation = Activation::tanh_gelu, .norm_offset = 1});
  const Config& config = decoder.config();
  require_plain_gemma_attention(config);
  for (const std::string_view cap : {"attn_logit_softcapping", "final_logit_softcapping"}) {
    if (!config.has(cap)) throw config.unsupported(cap, "always caps in this family");
    decoder.set(cap, config.positive(cap));
  }
  add_sliding_window(decoder, sliding_layers(decoder, 2), 2);
  add_rope(decoder);
  add_embeddings(decoder, {.head = Head::tied});

  const float query_scale = gemma_query_scale(decoder, 46);
  for (const LayerBuilder& layer : decoder.layers()) add_gemma_block(layer, {.query_scale = query_scale});
}

void gemma3(const Checkpoint& source, Model& model) {
  const DecoderBuilder decoder(source, model, "gemma3",
                               {.defaults = kGemma3Defaults, .activation = Activation::tanh_gelu, .norm_offset = 1});
  const Config& config = decoder.config();
  require_plain_gemma_attention(config);
  config.require_unset("attn_logit_softcapping");
  if (config.has("final_logit_softcapping")) {
    decoder.set("final_logit_softcapping", config.positive("final_logit_softcapping"));
  }
  add_rope(decoder);
  const std::vector<bool> sliding = sliding_layers(decoder, config.get<uint32_t>("sliding_window_pattern", 6));
  if (std::ranges::count(sliding, true) > 0) {
    add_sliding_window(decoder, sliding, 6);
    add_gemma_sliding_rope(decoder);
  }
  add_embeddings(decoder);

  const float query_scale = gemma_query_scale(decoder, 62);
  for (const LayerBuilder& layer : decoder.layers()) {
    add_gemma_block(layer, {.qk_norm = QkNorm::per_head, .query_scale = query_scale});
  }
}

ConvertTower gemma3_tower;

const Registration kGemma = {
    Family{.name = "Gemma",
           .classes = {"GemmaForCausalLM"},
           .model_types = {"gemma"},
           .architectures = {"gemma"},
           .convert = gemma},
    Family{.name = "Gemma 2",
           .classes = {"Gemma2ForCausalLM"},
           .model_types = {"gemma2"},
           .architectures = {"gemma2"},
           .convert = gemma2},
    Family{.name = "Gemma 3",
           .classes = {"Gemma3ForCausalLM", "Gemma3ForConditionalGeneration"},
           .model_types = {"gemma3_text", "gemma3"},
           .architectures = {"gemma3"},
           .convert = gemma3},
    Architecture{.name = "gemma",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "ffn_norm"}},
                 .tokenizer = {.end_of_turn = kGemmaEndOfTurn},
                 .lora = LoraLimits{}},
    Architecture{.name = "gemma2",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "post_attention_norm", "ffn_norm", "post_ffw_norm"}},
                 .tokenizer = {.end_of_turn = kGemmaEndOfTurn},
                 .lora = LoraLimits{}},
    Architecture{.name = "gemma3",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "attn_k_norm", "post_attention_norm", "ffn_norm",
                                       "post_ffw_norm"}},
                 .towers = {.vision = gemma3_tower},
                 .tokenizer = {.end_of_turn = kGemmaEndOfTurn},
                 .lora = LoraLimits{},
                 .ollama = {.engine = OllamaEngine::own,
                            .projector = OllamaProjector::runs,
                            .other_keys = {{.usual = "rope.freq_base_swa", .ollamas = "rope.local.freq_base"}}}},
};

}  // namespace togguf::families
