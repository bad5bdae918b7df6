#pragma once

#include "base/tensor_type.h"

namespace togguf::verify {

// Just below the error of a matrix of zeros.
inline constexpr double kTotalLoss = 0.999;

// The most that honest quantizing loses, by either togguf or llama-quantize.
struct LossLimits {
  double matrix = 0;       // RMS error over the source's RMS
  double row = 0;          // the same for one row
  double block = 0;        // the error of one weight, over the largest weight of its block
  float slack = 0;         // an absolute error that is always allowed, since F16 scales underflow
  float matrix_slack = 0;  // the same for a whole matrix
  // Large weights of no importance may have been cut off at a group's end level. `matrix` then holds for the others.
  bool may_clip = false;
};

// `weighted` says that an importance matrix was used, which gives up weights that do not matter. `feedback` says that
// its second moments were too, which moves weights on purpose.
LossLimits loss_limits(TensorType type, bool weighted, bool feedback = false);

}  // namespace togguf::verify
