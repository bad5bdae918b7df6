#include "families/blocks/activation.h"
#include "families/blocks/encoder.h"
#include "families/blocks/sentence_modules.h"

namespace togguf::families {

void bert(const Checkpoint& source, Model& model) {
  const Config config(source.config(), R"({
    "vocab_size": 30522, "hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12,
    "intermediate_size": 3072, "max_position_embeddings": 512, "type_vocab_size": 2, "layer_norm_eps": 1e-12,
    "hidden_act": "gelu"})");
  require_gelu(source, config, "hidden_act");
  config.require_text("position_embedding_type", {"absolute"});
  config.require_flag("is_decoder", false);
  const Encoder encoder(source, model, "bert", config);
  const uint64_t hidden = encoder.hidden;
  const uint32_t context = config.count("max_position_embeddings");
  encoder.set("context_length", context);

  encoder.copy_weight("token_embd", "embeddings.word_embeddings", {config.count("vocab_size"), hidden});
  encoder.copy_weight("position_embd", "embeddings.position_embeddings", {context, hidden});
  encoder.add_norm(encoder, "token_embd_norm", "embeddings.LayerNorm");
  for (const Module& layer : encoder.layers("encoder.layer")) {
    layer.copy_weight("attn_q", "attention.self.query", {hidden, hidden}, true);
    layer.copy_weight("attn_k", "attention.self.key", {hidden, hidden}, true);
    layer.copy_weight("attn_v", "attention.self.value", {hidden, hidden}, true);
    layer.copy_weight("attn_output", "attention.output.dense", {hidden, hidden}, true);
    encoder.add_norm(layer, "attn_output_norm", "attention.output.LayerNorm");
    layer.copy_weight("ffn_up", "intermediate.dense", {encoder.feed_forward, hidden}, true);
    layer.copy_weight("ffn_down", "output.dense", {hidden, encoder.feed_forward}, true);
    encoder.add_norm(layer, "layer_output_norm", "output.LayerNorm");
  }
  add_embedding_output(source, model);
}

}  // namespace togguf::families
