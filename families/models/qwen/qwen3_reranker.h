#pragma once

#include "families/blocks/decoder.h"

namespace togguf::families {

// Whether the checkpoint scores texts: as a classifier, or as Qwen3-Reranker, whose config is a language model's.
bool is_qwen3_ranker(const Checkpoint& source);

// In place of add_embeddings: the head gives the labels' scores, and the file has the prompt of the rerank route.
void add_qwen3_ranking(const DecoderBuilder& decoder);

}  // namespace togguf::families
