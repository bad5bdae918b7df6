#include "verify/source/loss_limits.h"

#include <algorithm>
#include <limits>

#include "quant/codec.h"
#include "quant/kernels/feedback/feedback.h"

namespace togguf::verify {
namespace {

struct TypeLoss {
  TensorType type;
  double usual;  // the relative RMS error on normally distributed weights
  double block;
  double weighted_block;
};

// The block limits lie above the worst that either tool gave for heavy tails, outlying columns and offset weights,
// with importance spread over ten orders of magnitude.
// clang-format off
constexpr TypeLoss kTypeLosses[] = {
    {TensorType::Q8_0,    0.0054, 0.01, 0.01},
    {TensorType::Q6_K,    0.018,  0.06, 1.25},
    {TensorType::Q5_K,    0.036,  0.16, 1.25},
    {TensorType::Q5_1,    0.038,  0.05, 1.25},
    {TensorType::Q5_0,    0.043,  0.08, 1.25},
    {TensorType::Q4_K,    0.072,  0.30, 1.25},
    {TensorType::Q4_1,    0.078,  0.09, 1.25},
    {TensorType::IQ4_NL,  0.076,  0.30, 1.25},
    {TensorType::IQ4_XS,  0.077,  0.30, 1.25},
    {TensorType::Q4_0,    0.086,  0.15, 1.25},
    {TensorType::MXFP4,   0.115,  0.45, 1.25},
    {TensorType::Q3_K,    0.15,   0.70, 2.0},
    {TensorType::IQ3_S,   0.17,   0.90, 3.0},
    {TensorType::IQ3_XXS, 0.21,   1.25, 3.0},
    {TensorType::IQ2_S,   0.27,   1.50, 5.0},
    {TensorType::Q2_K,    0.30,   1.00, 3.0},
    {TensorType::IQ2_XS,  0.30,   1.50, 5.0},
    {TensorType::IQ2_XXS, 0.35,   1.50, 5.0},
    {TensorType::IQ1_M,   0.43,   2.00, 10.0},
    {TensorType::IQ1_S,   0.46,   2.00, 10.0},
    {TensorType::TQ2_0,   0.81,   0.52, 1.25},
    {TensorType::TQ1_0,   0.81,   0.52, 1.25},
    {TensorType::Q2_0,    0.81,   0.52, 0.52},
    {TensorType::Q1_0,    0.60,   1.01, 1.01},
};
// clang-format on

// A float tensor may have passed through a BF16 and an F16 file on its way.
constexpr double kFloatLoss = 0x1p-8 + 0x1p-10;
constexpr double kUnlimited = std::numeric_limits<double>::infinity();
// Half the smallest F16.
constexpr float kScaleRounding = 0x1p-25F;

// NVFP4's scales and F8_E4M3's weights underflow at half the smallest E4M3, near the size of real weights. That excuses
// a weight or a row, but not a matrix that lost this much to it.
constexpr float kE4m3Rounding = 0x1p-10F;
constexpr double kRuinedByUnderflow = 0.4;

bool uses_importance(TensorType type) {
  return type != TensorType::Q8_0 && type != TensorType::Q2_0 && type != TensorType::Q1_0;
}

LossLimits limits_without_feedback(TensorType type, bool weighted) {
  if (type == TensorType::F8_E4M3) {
    return {.matrix = kRuinedByUnderflow, .row = kTotalLoss, .block = 0x1p-4 + kFloatLoss, .slack = kE4m3Rounding};
  }
  if (type == TensorType::NVFP4) {
    return {.matrix = kRuinedByUnderflow, .row = kTotalLoss, .block = 0.2, .slack = 6 * kE4m3Rounding};
  }
  const auto* loss = std::ranges::find(kTypeLosses, type, &TypeLoss::type);
  if (loss == std::end(kTypeLosses)) {
    constexpr float kSlack = 2 * kScaleRounding;
    return {.matrix = kFloatLoss, .row = kUnlimited, .block = kFloatLoss, .slack = kSlack, .matrix_slack = kSlack};
  }

  weighted &= uses_importance(type);
  // A weight is at most this many times its block's F16 scale.
  const float largest_multiple = layout_of(type).block_weights > 32 ? 4096 : 128;
  const float slack = 1.25F * largest_multiple * kScaleRounding;
  return {.matrix = std::min(loss->usual * (weighted ? 7 : 3), kTotalLoss),
          .row = weighted && loss->usual > 0.16 ? kUnlimited : kTotalLoss,
          .block = weighted ? loss->weighted_block : loss->block,
          .slack = slack,
          .matrix_slack = slack,
          .may_clip = weighted};
}

}  // namespace

LossLimits loss_limits(TensorType type, bool weighted, bool feedback) {
  LossLimits limits = limits_without_feedback(type, weighted || feedback);
  if (!feedback || !quant::takes_feedback(type)) return limits;
  // A weight is moved, and then rounded among others that may have grown as much. The weighted limits have room for
  // that growth, and for what the moves add to a whole matrix.
  limits.block = quant::kFeedbackReach + limits.block * (limits.may_clip ? 1 : 1 + quant::kFeedbackReach);
  if (type == TensorType::Q2_0 || type == TensorType::Q1_0) limits.row = kUnlimited;
  return limits;
}

}  // namespace togguf::verify
