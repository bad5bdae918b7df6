#include "families/registry.h"

namespace togguf::families {

Convert bert, nomic_bert;

std::vector<Family> embedding_families() {
  return {
      {"BERT", {"BertModel", "BertForMaskedLM", "BertForPreTraining"}, {"bert"}, "bert", bert},
      {"Nomic BERT and its MoE", {"NomicBertModel"}, {"nomic_bert"}, "nomic-bert", nomic_bert},
  };
}

}  // namespace togguf::families
