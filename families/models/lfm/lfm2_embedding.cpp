#include "families/blocks/sentence_modules.h"
#include "families/config.h"
#include "families/registry.h"

namespace togguf::families {

Convert lfm2;

// LFM2 without a head. Its ColBERT models project each token's state, and pool nothing.
void lfm2_embedding(const Checkpoint& source, Model& model) {
  Config(source.config()).require_flag("is_causal", true);
  lfm2(source, model);
  if (!pools_sentences(source) && !add_token_projection(source, model)) add_embedding_output(source, model);
}

const Registration kLfm2Embedding = {
    Family{.name = "LFM2 embedding and ColBERT",
           .kind = FamilyKind::embedding,
           .classes = {"Lfm2Model"},
           .architectures = {"lfm2"},
           .convert = lfm2_embedding},
};

}  // namespace togguf::families
