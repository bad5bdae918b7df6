#include "families/blocks/classifier.h"
#include "families/blocks/sentence_modules.h"
#include "families/models/bert/bert.h"
#include "families/registry.h"

namespace togguf::families {

// BERT, with positions that count from after the padding token's id.
void roberta(const Checkpoint& source, Model& model) {
  const Config config(source.config(), R"({
    "hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "intermediate_size": 3072,
    "max_position_embeddings": 512, "type_vocab_size": 2, "layer_norm_eps": 1e-12, "hidden_act": "gelu",
    "pad_token_id": 1})");
  const EncoderBuilder encoder(source, model, "bert", config);
  add_bert_embeddings(encoder, config, uint64_t{config.get<uint32_t>("pad_token_id")} + 1);
  add_bert_layers(encoder, config);
  source.under("lm_head").drop_all();
  if (!classifies_sequences(source)) return add_embedding_output(source, model);
  add_classifier(source, model, encoder.hidden, {.dense = "classifier.dense", .output = "classifier.out_proj"});
}

const Registration kRoberta = {
    Family{.name = "RoBERTa, XLM-R, CamemBERT",
           .kind = FamilyKind::embedding,
           .classes = {"RobertaModel", "RobertaForMaskedLM", "RobertaForSequenceClassification", "XLMRobertaModel",
                       "XLMRobertaForMaskedLM", "XLMRobertaForSequenceClassification", "CamembertModel",
                       "CamembertForMaskedLM", "CamembertForSequenceClassification"},
           .model_types = {"roberta", "xlm-roberta", "camembert"},
           .architectures = {"bert"},
           .convert = roberta},
};

}  // namespace togguf::families
