#include "families/blocks/pooling.h"

#include "families/blocks/sentence_modules.h"

namespace togguf::families {

void add_embeddings_or_pooling(const DecoderBuilder& decoder) {
  const Checkpoint& source = decoder.whole_checkpoint();
  // The class without a head saves its tensors with no prefix.
  const bool headless = source.has("embed_tokens.weight") && source.under("lm_head").empty();
  add_embeddings(decoder, {.head = headless ? Head::none : Head::optional});
  if (headless) return add_embedding_output(source, decoder.model());
  if (!pools_sentences(source)) add_sentence_modules(source, decoder.model());
}

}  // namespace togguf::families
