#include "families/registry.h"

namespace togguf::families {

Convert bert, embedding_gemma, nomic_bert;

std::vector<Family> embedding_families() {
  return {
      {"BERT", {"BertModel", "BertForMaskedLM", "BertForPreTraining"}, {"bert"}, "bert", bert},
      {"EmbeddingGemma", {"Gemma3TextModel"}, {}, "gemma-embedding", embedding_gemma},
      {"Nomic BERT and its MoE", {"NomicBertModel"}, {"nomic_bert"}, "nomic-bert", nomic_bert},
  };
}

}  // namespace togguf::families
