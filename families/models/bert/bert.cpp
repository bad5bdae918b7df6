#include "families/models/bert/bert.h"

#include "families/blocks/activation.h"
#include "families/blocks/classifier.h"
#include "families/blocks/sentence_modules.h"
#include "families/registry.h"
#include "families/tokenizer/word_piece.h"

namespace togguf::families {

void add_bert_embeddings(const EncoderBuilder& encoder, const Config& config, uint64_t unused_positions) {
  const uint64_t rows = config.count("max_position_embeddings");
  if (rows <= unused_positions) throw config.at("max_position_embeddings").error("leaves no position for a token");
  encoder.set_count("context_length", rows - unused_positions);
  encoder.copy_weight("token_embd", "embeddings.word_embeddings", {config.count("vocab_size"), encoder.hidden});
  const View positions = encoder.take("embeddings.position_embeddings.weight", {rows, encoder.hidden});
  encoder.add("position_embd.weight", positions.slice(0, unused_positions, rows - unused_positions));
  encoder.add_norm(encoder, "token_embd_norm", "embeddings.LayerNorm");
}

void add_bert_layers(const EncoderBuilder& encoder, const Config& config) {
  require_gelu(encoder, config, "hidden_act");
  config.require_text("position_embedding_type", {"absolute"});
  config.require_flag("is_decoder", false);
  const uint64_t hidden = encoder.hidden;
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
}

void bert(const Checkpoint& source, Model& model) {
  const Config config(source.config(), R"({
    "vocab_size": 30522, "hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12,
    "intermediate_size": 3072, "max_position_embeddings": 512, "type_vocab_size": 2, "layer_norm_eps": 1e-12,
    "hidden_act": "gelu"})");
  const EncoderBuilder encoder(source, model, "bert", config);
  add_bert_embeddings(encoder, config);
  add_bert_layers(encoder, config);
  if (!classifies_sequences(source)) return add_embedding_output(source, model);
  add_classifier(source, model, encoder.hidden, {.dense = encoder.full_name("pooler.dense")});
  if (config.count("type_vocab_size") == 1) return;
  source.notice("runtime-differs",
                "llama.cpp gives the second text of a pair the first one's token type, so scores and their order will "
                "differ from the source model's");
}

const Registration kBert = {
    Family{.name = "BERT",
           .kind = FamilyKind::embedding,
           .classes = {"BertModel", "BertForMaskedLM", "BertForPreTraining", "BertForSequenceClassification"},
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
                 .ollama = {.engine = OllamaEngine::own,
                            .problem = "lowers the case and strips the accents that this vocabulary keeps",
                            .has_problem = has_word_piece_rules}},
};

}  // namespace togguf::families
