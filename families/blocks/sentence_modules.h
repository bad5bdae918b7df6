#pragma once

#include "families/checkpoint.h"
#include "families/model.h"

namespace togguf::families {

// Follows sentence-transformers' modules.json, if there is one: writes the pooling type and adds EmbeddingGemma's
// dense layers. Refuses any module that llama.cpp would leave out. The model must have its embedding_length.
void add_sentence_modules(const Checkpoint& source, Model& model);

// The same for a model that gives nothing but embeddings, with a notice if nothing says how to pool them.
void add_embedding_output(const Checkpoint& source, Model& model);

}  // namespace togguf::families
