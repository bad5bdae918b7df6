#include "families/blocks/activation.h"
#include "families/blocks/sentence_modules.h"
#include "families/models/bert/bert.h"
#include "families/registry.h"

namespace togguf::families {

void distilbert(const Checkpoint& source, Model& model) {
  const Config config(source.config(), R"({
    "vocab_size": 30522, "dim": 768, "n_layers": 6, "n_heads": 12, "hidden_dim": 3072, "max_position_embeddings": 512,
    "layer_norm_eps": 1e-12, "activation": "gelu"})");
  require_gelu(source, config, "activation");
  const EncoderBuilder encoder(source, model, "bert", config);
  const uint64_t hidden = encoder.hidden;
  encoder.set("attention.layer_norm_epsilon", 1e-12F);  // the model reads no key for it
  add_bert_embeddings(encoder, config);

  for (const ModuleBuilder& layer : encoder.layers("transformer.layer")) {
    layer.copy_weight_and_bias("attn_q", "attention.q_lin", {hidden, hidden});
    layer.copy_weight_and_bias("attn_k", "attention.k_lin", {hidden, hidden});
    layer.copy_weight_and_bias("attn_v", "attention.v_lin", {hidden, hidden});
    layer.copy_weight_and_bias("attn_output", "attention.out_lin", {hidden, hidden});
    encoder.add_norm(layer, "attn_output_norm", "sa_layer_norm");
    layer.copy_weight_and_bias("ffn_up", "ffn.lin1", {encoder.feed_forward, hidden});
    layer.copy_weight_and_bias("ffn_down", "ffn.lin2", {hidden, encoder.feed_forward});
    encoder.add_norm(layer, "layer_output_norm", "output_layer_norm");
  }
  for (const char* head : {"vocab_transform", "vocab_layer_norm", "vocab_projector"}) source.under(head).drop_all();
  add_embedding_output(source, model);
}

const Registration kDistilBert = {
    Family{.name = "DistilBERT",
           .kind = FamilyKind::embedding,
           .classes = {"DistilBertModel", "DistilBertForMaskedLM"},
           .model_types = {"distilbert"},
           .architectures = {"bert"},
           .convert = distilbert},
};

}  // namespace togguf::families
