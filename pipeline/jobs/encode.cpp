#include "pipeline/jobs/encode.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/text.h"
#include "quant/codec.h"
#include "simd/floats.h"
#include "tensor/source_tensor.h"

namespace togguf::pipeline {
namespace {

// Encodes one strip as any types. It becomes floats at most once, and not at all from plain BF16 to a quantized type.
class StripEncoder {
 public:
  StripEncoder(const Plan& plan, const Strip& strip, FactorCache& factors)
      : plan_(plan), strip_(strip), factors_(factors), tensor_(plan.tensors[strip.task.tensor]) {}

  void write(TensorType type, std::byte* out) {
    if (type == TensorType::BF16 && strip_.reader.gives_bf16()) {
      std::memcpy(out, bf16(), byte_size(type, strip_.count));
      return;
    }
    if (type == TensorType::I32) return write_indices(out);
    if (!is_quantized(type)) return quant::quantize(type, {floats_for(type), 1, strip_.count}, out);
    const uint64_t length = row_length(tensor_.view.shape());
    if (strip_.position() % length != 0 || strip_.count % length != 0) {
      throw Error(kUnfitWeights, "{} is joined from parts of rows, so it cannot become {}", tensor_.name,
                  name_of(type));
    }
    const uint64_t rows = strip_.count / length;
    const quant::Moments* moments = tensor_.has_importance ? plan_.imatrix->moments(strip_.task.tensor) : nullptr;
    if (moments != nullptr && quant::takes_feedback(type)) {
      const quant::Feedback& prepared = feedback(*moments, length);
      return quant::quantize_with_feedback(type, {floats_for(type), rows, length}, prepared, out);
    }
    // If a weight does not fit, the floats' check names it.
    if (strip_.reader.gives_bf16() && quant::quantize_bf16(type, {bf16(), rows, length, importance(length)}, out))
      return;
    quant::quantize(type, {floats_for(type), rows, length, importance(length)}, out);
  }

 private:
  const std::byte* bf16() {
    if (bf16_ == nullptr) bf16_ = strip_.bf16();
    return bf16_;
  }

  // A table of indices passes through floats, which hold every real one exactly.
  void write_indices(std::byte* out) {
    constexpr float kFirstInexact = 1 << 24;
    for (const float value : std::span(floats_for(TensorType::F32), strip_.count)) {
      if (!(std::abs(value) < kFirstInexact)) {
        throw Error("{} holds {}, which is no index; the checkpoint is probably damaged",
                    strip_.task.piece->source->name, value);
      }
      const auto index = static_cast<int32_t>(value);
      std::memcpy(out, &index, sizeof index);
      out += sizeof index;
    }
  }

  const float* floats_for(TensorType type) {
    if (weights_.empty()) weights_ = strip_.decode();
    if (type != TensorType::F32 && type != TensorType::BF16) require_fit(type);
    return weights_.data();
  }

  void require_fit(TensorType type) {
    if (!largest_) largest_ = simd::largest_magnitude(weights_.data(), weights_.size());
    if (*largest_ <= quant::largest_weight(type)) return;
    constexpr float kRoundsToF16Infinity = 65520;
    const auto unfit = std::ranges::find_if(weights_, [type](float weight) {
      return type == TensorType::F16 ? std::isfinite(weight) && std::abs(weight) >= kRoundsToF16Infinity
                                     : !(std::abs(weight) <= quant::largest_weight(type));
    });
    if (unfit == weights_.end()) return;
    const SourceTensor& source = *strip_.task.piece->source;
    throw Error(kUnfitWeights, "{}{} holds {}, which {} cannot store; {}keep {} as BF16",
                source.bytes.file ? source.bytes.file->path.string() + ": " : "", source.name,
                std::isnan(*unfit) ? "NaN" : fmt::format("{}", *unfit), name_of(type),
                std::isfinite(*unfit) ? "" : "the checkpoint is probably damaged, so get it again, or ", tensor_.name);
  }

  const float* importance(uint64_t length) {
    if (!tensor_.has_importance) return nullptr;
    if (importance_.empty()) {
      importance_.resize(length);
      plan_.imatrix->read(strip_.task.tensor, strip_.matrix(), importance_);
    }
    return importance_.data();
  }

  const quant::Feedback& feedback(const quant::Moments& moments, uint64_t length) {
    if (!factor_) {
      const quant::Moments::Choice choice = moments.choice_for(strip_.matrix());
      factor_ = factors_.get(moments, choice);
      feedback_ = moments.feedback(choice, *factor_, {importance(length), length});
    }
    return feedback_;
  }

  const Plan& plan_;
  const Strip& strip_;
  FactorCache& factors_;
  const PlannedTensor& tensor_;
  const std::byte* bf16_ = nullptr;
  std::span<const float> weights_;
  std::optional<float> largest_;
  std::vector<float> importance_;
  std::shared_ptr<const quant::Factor> factor_;
  quant::Feedback feedback_;
};

}  // namespace

uint64_t encode_strip(const Plan& plan, const Strip& strip, std::span<const Target> targets, FactorCache& factors) {
  StripEncoder encoder(plan, strip, factors);
  uint64_t rounded_scales = 0;
  for (const Target& target : targets) {
    const uint64_t offset = byte_size(target.type, strip.offset);
    const Target& first_of_type = *std::ranges::find(targets, target.type, &Target::type);
    if (&first_of_type != &target) {
      std::memcpy(target.bytes + offset, first_of_type.bytes + offset, byte_size(target.type, strip.count));
    } else if (moves_unchanged(*strip.task.piece, target.type)) {
      rounded_scales += strip.reader.move(strip.task.first + strip.offset, strip.count, target.bytes + offset);
    } else {
      encoder.write(target.type, target.bytes + offset);
    }
  }
  return rounded_scales;
}

}  // namespace togguf::pipeline
