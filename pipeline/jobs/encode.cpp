#include "pipeline/jobs/encode.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/text.h"
#include "pipeline/jobs/panels.h"
#include "quant/codec.h"
#include "quant/kernels/feedback/feedback.h"
#include "simd/floats.h"
#include "simd/transpose.h"
#include "tensor/source_tensor.h"

namespace togguf::pipeline {
namespace {

// Encodes one strip as any types. It becomes floats at most once, and not at all from plain BF16 to a quantized type.
class StripEncoder {
 public:
  StripEncoder(const Plan& plan, const Strip& strip, FactorCache& factors)
      : plan_(plan),
        strip_(&strip),
        factors_(factors),
        tensor_(plan.tensors[strip.task.tensor]),
        length_(row_length(tensor_.view.shape())),
        width_(length_),
        has_whole_rows_(strip.position() % length_ == 0 && strip.count % length_ == 0) {}

  // From now on, encodes these rows of a panel of the same strip.
  void turn_to(const Strip& rows, uint64_t column) {
    strip_ = &rows;
    column_ = column;
    width_ = rows.task.piece->axes.back().size;
    bf16_ = nullptr;
    weights_ = {};
    largest_.reset();
  }

  void write(TensorType type, std::byte* out) {
    if (type == TensorType::BF16 && strip_->reader.gives_bf16()) {
      std::memcpy(out, bf16(), byte_size(type, strip_->count));
      return;
    }
    if (type == TensorType::I32) return write_indices(out);
    if (!is_quantized(type)) return quant::quantize(type, {floats_for(type), 1, strip_->count}, out);
    if (!has_whole_rows_) {
      throw Error(kUnfitWeights, "{} is joined from parts of rows, so it cannot become {}", tensor_.name,
                  name_of(type));
    }
    const uint64_t rows = strip_->count / width_;
    const quant::Moments* moments = tensor_.has_importance ? plan_.imatrix->moments(strip_->task.tensor) : nullptr;
    if (moments != nullptr && quant::takes_feedback(type)) {
      const quant::Feedback& prepared = feedback(*moments);
      return quant::quantize_with_feedback(type, {floats_for(type), rows, width_}, prepared, out);
    }
    // If a weight does not fit, the floats' check names it.
    if (strip_->reader.gives_bf16() && quant::quantize_bf16(type, {bf16(), rows, width_, importance()}, out)) return;
    quant::quantize(type, {floats_for(type), rows, width_, importance()}, out);
  }

 private:
  const std::byte* bf16() {
    if (bf16_ == nullptr) bf16_ = strip_->bf16();
    return bf16_;
  }

  // A table of indices passes through floats, which hold every real one exactly.
  void write_indices(std::byte* out) {
    constexpr float kFirstInexact = 1 << 24;
    for (const float value : std::span(floats_for(TensorType::F32), strip_->count)) {
      if (!(std::abs(value) < kFirstInexact)) {
        throw Error("{} holds {}, which is no index; the checkpoint is probably damaged",
                    strip_->task.piece->source->name, value);
      }
      const auto index = static_cast<int32_t>(value);
      std::memcpy(out, &index, sizeof index);
      out += sizeof index;
    }
  }

  const float* floats_for(TensorType type) {
    if (weights_.empty()) weights_ = strip_->decode();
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
    const SourceTensor& source = *strip_->task.piece->source;
    throw Error(kUnfitWeights, "{}{} holds {}, which {} cannot store; {}keep {} as BF16",
                source.bytes.file ? source.bytes.file->path.string() + ": " : "", source.name,
                std::isnan(*unfit) ? "NaN" : fmt::format("{}", *unfit), name_of(type),
                std::isfinite(*unfit) ? "" : "the checkpoint is probably damaged, so get it again, or ", tensor_.name);
  }

  const float* importance() {
    if (!tensor_.has_importance) return nullptr;
    if (importance_.empty()) {
      importance_.resize(length_);
      plan_.imatrix->read(strip_->task.tensor, strip_->matrix(), importance_);
    }
    return importance_.data() + column_;
  }

  const quant::Feedback& feedback(const quant::Moments& moments) {
    if (!factor_) {
      const quant::Moments::Choice choice = moments.choice_for(strip_->matrix());
      factor_ = factors_.get(moments, choice);
      feedback_ = moments.feedback(choice, *factor_, {importance(), length_});
    }
    return feedback_;
  }

  const Plan& plan_;
  const Strip* strip_;
  FactorCache& factors_;
  const PlannedTensor& tensor_;
  const uint64_t length_;  // of the tensor's rows
  uint64_t column_ = 0;
  uint64_t width_;
  const bool has_whole_rows_;
  const std::byte* bf16_ = nullptr;
  std::span<const float> weights_;
  std::optional<float> largest_;
  std::vector<float> importance_;
  std::shared_ptr<const quant::Factor> factor_;
  quant::Feedback feedback_;
};

// Feedback needs whole rows.
bool encodes_in_panels(const Plan& plan, const Task& task) {
  return reads_in_panels(task) && feedback_moments(plan, task.tensor) == nullptr;
}

void encode_panels(StripEncoder& encoder, const Strip& strip, std::span<const Target> targets) {
  const uint64_t length = row_length(strip.task.view->shape());
  std::vector<std::byte> encoded;
  for (uint64_t column = 0; column < length; column += kPanelWidth) {
    const Piece panel = panel_of(strip, column);
    const PieceReader reader(panel, strip.reader);
    const Task task = {strip.task.view, &panel, strip.task.tensor, strip.position(), 0, panel.size(), strip.task.span};
    const uint64_t width = panel.axes.back().size;
    for (uint64_t row = 0; row < panel.axes.front().size; row += simd::kTileColumns) {
      const uint64_t rows = std::min<uint64_t>(simd::kTileColumns, panel.axes.front().size - row);
      const Strip tile = {strip.task_index, task, reader, row * width, rows * width};
      encoder.turn_to(tile, column);
      for (const Target& target : targets) {
        const uint64_t bytes = byte_size(target.type, width);
        const uint64_t pitch = byte_size(target.type, length);
        std::byte* corner = target.bytes + byte_size(target.type, strip.offset + row * length + column);
        encoded.resize(std::max(encoded.size(), rows * bytes));
        encoder.write(target.type, encoded.data());
        for (uint64_t i = 0; i < rows; ++i) std::memcpy(corner + i * pitch, &encoded[i * bytes], bytes);
      }
    }
  }
}

// Calls encode() with the first target of each type, and copies the strip from those to the others.
template <class Encode>
void once_for_each_type(const Strip& strip, std::span<const Target> targets, const Encode& encode) {
  std::vector<Target> firsts;
  for (const Target& target : targets) {
    if (std::ranges::count(firsts, target.type, &Target::type) == 0) firsts.push_back(target);
  }
  encode(firsts);
  for (const Target& target : targets) {
    const std::byte* first = std::ranges::find(firsts, target.type, &Target::type)->bytes;
    const uint64_t offset = byte_size(target.type, strip.offset);
    if (first != target.bytes) std::memcpy(target.bytes + offset, first + offset, byte_size(target.type, strip.count));
  }
}

}  // namespace

uint64_t rows_to_encode_together(const Plan& plan, const Task& task) {
  if (encodes_in_panels(plan, task)) return kPanelRows;
  return feedback_moments(plan, task.tensor) != nullptr ? quant::kFeedbackRows : 1;
}

uint64_t encode_strip(const Plan& plan, const Strip& strip, std::span<const Target> targets, FactorCache& factors) {
  StripEncoder encoder(plan, strip, factors);
  uint64_t rounded_scales = 0;
  once_for_each_type(strip, targets, [&](std::span<const Target> firsts) {
    if (encodes_in_panels(plan, strip.task)) return encode_panels(encoder, strip, firsts);
    for (const Target& target : firsts) {
      std::byte* out = target.bytes + byte_size(target.type, strip.offset);
      if (moves_unchanged(*strip.task.piece, target.type)) {
        rounded_scales += strip.reader.move(strip.task.first + strip.offset, strip.count, out);
      } else {
        encoder.write(target.type, out);
      }
    }
  });
  return rounded_scales;
}

}  // namespace togguf::pipeline
