#pragma once

#include "families/blocks/decoder.h"

namespace togguf::families {

// add_embeddings for a family that embedding models are built on. Those are saved without a head, with
// sentence-transformers' files beside them.
void add_embeddings_or_pooling(const DecoderBuilder& decoder);

}  // namespace togguf::families
