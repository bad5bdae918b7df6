#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"
#include "families/blocks/sentence_modules.h"
#include "families/models/gemma/gemma_parts.h"
#include "families/registry.h"

namespace togguf::families {

Convert gemma3;

// Gemma 3 without a head. EmbeddingGemma attends both ways, and its window reaches half its width to each side.
void embedding_gemma(const Checkpoint& source, Model& model) {
  if (!source.config().get("use_bidirectional_attention", false)) {
    gemma3(source, model);
    return add_sentence_modules(source, model);
  }
  const DecoderBuilder decoder(source, model, "gemma-embedding",
                               {.defaults = kGemma3Defaults, .activation = Activation::tanh_gelu, .norm_offset = 1});
  const Config& config = decoder.config();
  config.require_flag("attention_bias", false);
  config.require_unset("attn_logit_softcapping");
  add_rope(decoder);
  add_sliding_window(decoder, sliding_layers(decoder, config.get<uint32_t>("sliding_window_pattern", 6)), 6);
  add_gemma_sliding_rope(decoder);
  add_embeddings(decoder, {.head = Head::none});

  const float scale = gemma_query_scale(decoder, std::nullopt);
  for (const LayerBuilder& layer : decoder.layers()) {
    add_gemma_block(layer, {.qk_norm = QkNorm::per_head, .query_scale = scale});
  }
  add_embedding_output(source, model, {.dense_layers = 2});
}

const Registration kEmbeddingGemma = {
    Family{.name = "EmbeddingGemma",
           .kind = FamilyKind::embedding,
           .classes = {"Gemma3TextModel"},
           .architectures = {"gemma-embedding", "gemma3"},
           .convert = embedding_gemma},
    Architecture{.name = "gemma-embedding",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "attn_k_norm", "post_attention_norm", "ffn_norm",
                                       "post_ffw_norm"}},
                 .has_logits = false,
                 .tokenizer = {.end_of_turn = kGemmaEndOfTurn},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
