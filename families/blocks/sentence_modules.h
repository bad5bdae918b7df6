#pragma once

#include "families/checkpoint.h"
#include "families/model.h"

namespace togguf::families {

struct SentenceOptions {
  size_t dense_layers = 0;  // how many llama.cpp's graph can run after the pooling
};

// Follows sentence-transformers' modules.json, if there is one: writes the pooling type and adds the
// dense layers. Refuses any module that llama.cpp would leave out. The model must have its embedding_length.
void add_sentence_modules(const Checkpoint& source, Model& model, const SentenceOptions& options = {});

// If modules.json has nothing after the model but one linear layer, as ColBERT's does, adds that and returns true.
bool add_token_projection(const Checkpoint& source, Model& model);

// Whether modules.json makes an embedding model of the checkpoint.
bool pools_sentences(const Checkpoint& source);

// add_sentence_modules for a model that gives nothing but embeddings, with a notice if nothing says how to pool them.
void add_embedding_output(const Checkpoint& source, Model& model, const SentenceOptions& options = {});

}  // namespace togguf::families
