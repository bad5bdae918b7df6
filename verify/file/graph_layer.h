#pragma once

#include <span>

#include "io/gguf/gguf.h"
#include "verify/report.h"

namespace togguf::verify {

// The half of the graph layer that needs no runtime: keys, vocabulary, tensors and shapes.
void check_graph_statically(std::span<const io::GgufFile> splits, Layer& layer, Notices& notices);

// Whether the model gives embeddings, not text.
bool is_encoder(const Metadata& metadata);

}  // namespace togguf::verify
