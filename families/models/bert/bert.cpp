#include "families/blocks/activation.h"
#include "families/blocks/encoder.h"
#include "families/blocks/sentence_modules.h"
#include "families/registry.h"

namespace togguf::families {

void bert(const Checkpoint& source, Model& model) {
  const Config config(source.config(), R"({
    "vocab_size": 30522, "hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12,
    "intermediate_size": 3072, "max_position_embeddings": 512, "type_vocab_size": 2, "layer_norm_eps": 1e-12,
    "hidden_act": "gelu"})");
  require_gelu(source, config, "hidden_act");
  config.require_text("position_embedding_type", {"absolute"});
  config.require_flag("is_decoder", false);
  const EncoderBuilder encoder(source, model, "bert", config);
  const uint64_t hidden = encoder.hidden;
  const uint32_t context = config.count("max_position_embeddings");
  encoder.set("context_length", context);

  encoder.copy_weight("token_embd", "embeddings.word_embeddings", {config.count("vocab_size"), hidden});
  encoder.copy_weight("position_embd", "embeddings.position_embeddings", {context, hidden});
  encoder.add_norm(encoder, "token_embd_norm", "embeddings.LayerNorm");
  for (const ModuleBuilder& layer : encoder.layers("encoder.layer")) {
    layer.copy_weight_and_bias("attn_q", "attention.self.query", {hidden, hidden});
    layer.copy_weight_and_bias("attn_k", "attention.self.key", {hidden, hidden});
    layer.copy_weight_and_bias("attn_v", "attention.self.value", {hidden, hidden});
    layer.copy_weight_and_bias("attn_output", "attention.output.dense", {hidden, hidden});
    encoder.add_norm(layer, "attn_output_norm", "attention.output.LayerNorm");
    layer.copy_weight_and_bias("ffn_up", "intermediate.dense", {encoder.feed_forward, hidden});
    layer.copy_weight_and_bias("ffn_down", "output.dense", {hidden, encoder.feed_forward});
    encoder.add_norm(layer, "layer_output_norm", "output.LayerNorm");
  }
  add_embedding_output(source, model);
}

const Registration kBert = {
    Family{.name = "BERT",
           .kind = FamilyKind::embedding,
           .classes = {"BertModel", "BertForMaskedLM", "BertForPreTraining"},
           .model_types = {"bert"},
           .architectures = {"bert"},
           .convert = bert},
    Architecture{.name = "bert",
                 .oldest_build = kOldestBuild,
                 .tensors = {.model = {"position_embd", "token_embd_norm"},
                             .layer = {"attn_output", "attn_output_norm", "ffn_down", "layer_output_norm"},
                             .gated_feed_forward = false},
                 .has_logits = false,
                 .tokenizer = {.gpt2_rules_are_own = true, .like_bert = true},
                 .lora = LoraLimits{},
                 .ollama = {.engine = OllamaEngine::own}},
};

}  // namespace togguf::families
