#pragma once

#include "base/tensor_type.h"

namespace togguf::verify {

// The most that honest quantizing loses, by either togguf or llama-quantize.
struct LossLimits {
  double matrix = 0;  // RMS error over the source's RMS
  double row = 0;     // the same for one row
  double block = 0;   // the error of one weight, over the largest weight of its block
  float slack = 0;    // an absolute error that is always allowed, since F16 scales underflow
};

// `weighted` says that an importance matrix was used, which gives up weights that do not matter.
LossLimits loss_limits(TensorType type, bool weighted);

}  // namespace togguf::verify
