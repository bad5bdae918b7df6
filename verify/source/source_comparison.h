#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "families/model.h"
#include "io/gguf/gguf.h"
#include "pipeline/stream/stream.h"
#include "verify/status.h"

namespace togguf::verify {

// One tensor of a GGUF file against the weights that it was made from. An error is the RMS of the differences over
// the RMS of the source: 0 for a copy, 1 for zeros, 1.4 for unrelated weights, infinity for NaN.
struct TensorComparison {
  std::string name;
  TensorType type = TensorType::F32;
  Status status = Status::skipped;
  std::string cause;  // of a failure or a skip, without the tensor's name
  double error = 0;
  double limit = 0;                      // the most that an honest matrix loses, apart from clipping for importance
  std::vector<double> expert_errors;     // for each matrix of a stack; empty for a single matrix
  std::vector<uint64_t> failed_experts;  // worst first; one damaged block fails an expert that is within the limit
  bool has_zero_matrix = false;          // in the source
};

struct SourceComparison {
  std::vector<TensorComparison> tensors;  // the failed, the passed, the skipped; each worst first
  uint64_t bytes_read = 0;

  size_t count(Status status) const;
};

// Reads each side once, in bounded memory. `files` are the splits of one model.
SourceComparison compare_with_source(std::span<const io::GgufFile> files, const families::Model& source,
                                     const pipeline::StreamOptions& options);

}  // namespace togguf::verify
