#pragma once

#include "verify/source/loss_limits.h"
#include "verify/source/source_comparison.h"

namespace togguf::verify {

// A tensor of the file, and the source's that it stands for.
struct TensorPair {
  std::string_view name;
  const io::GgufTensor* stored;
  io::ByteRange bytes;
  const View* source;
  LossLimits limits;
  // Where NVFP4 or FP8 comes with a tensor of scales, each matrix is compared times its own.
  std::vector<double> stored_scales;
  std::vector<double> source_scales;
};

struct TensorPairing {
  std::vector<TensorPair> pairs;
  std::vector<TensorComparison> unpaired;  // failed or skipped without being read
};

// Converters differ in what they fuse and drop, so a tensor that only one side has is skipped. It fails if the file
// lacks it in a layer that is run, and has nothing there in its place. The pairs point into the arguments.
TensorPairing pair_tensors(std::span<const io::GgufFile> files, const families::Model& source);

}  // namespace togguf::verify
