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

// Which of the tensor's columns a strip holds: all, or a panel's.
struct Columns {
  uint64_t first;
  uint64_t count;
};

// Encodes one strip as any types. It becomes floats at most once, and not at all from plain BF16 to a quantized type.
class StripEncoder {
 public:
  // `importance` is filled at its first use, for all columns, so the tiles of one strip can share it.
  StripEncoder(const Plan& plan, const Strip& strip, Columns columns, std::vector<float>& importance,
               FactorCache& factors)
      : plan_(plan),
        strip_(strip),
        columns_(columns),
        factors_(factors),
        tensor_(plan.tensors[strip.task.tensor]),
        importance_(importance) {}

  void write(TensorType type, std::byte* out) {
    if (type == TensorType::BF16 && strip_.reader.gives_bf16()) {
      std::memcpy(out, bf16(), byte_size(type, strip_.count));
      return;
    }
    if (type == TensorType::I32) return write_indices(out);
    if (!is_quantized(type)) return quant::quantize(type, {floats_for(type), 1, strip_.count}, out);
    const uint64_t width = columns_.count;
    if (width == length() && (strip_.position() % width != 0 || strip_.count % width != 0)) {
      throw Error(kUnfitWeights, "{} is joined from parts of rows, so it cannot become {}", tensor_.name,
                  name_of(type));
    }
    const uint64_t rows = strip_.count / width;
    const quant::Moments* moments = tensor_.has_importance ? plan_.imatrix->moments(strip_.task.tensor) : nullptr;
    if (moments != nullptr && quant::takes_feedback(type)) {
      const quant::Feedback& prepared = feedback(*moments);
      return quant::quantize_with_feedback(type, {floats_for(type), rows, width}, prepared, out);
    }
    // If a weight does not fit, the floats' check names it.
    if (strip_.reader.gives_bf16() && quant::quantize_bf16(type, {bf16(), rows, width, importance()}, out)) return;
    quant::quantize(type, {floats_for(type), rows, width, importance()}, out);
  }

 private:
  uint64_t length() const { return row_length(tensor_.view.shape()); }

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

  const float* importance() {
    if (!tensor_.has_importance) return nullptr;
    if (importance_.empty()) {
      importance_.resize(length());
      plan_.imatrix->read(strip_.task.tensor, strip_.matrix(), importance_);
    }
    return importance_.data() + columns_.first;
  }

  const quant::Feedback& feedback(const quant::Moments& moments) {
    if (!factor_) {
      const quant::Moments::Choice choice = moments.choice_for(strip_.matrix());
      factor_ = factors_.get(moments, choice);
      feedback_ = moments.feedback(choice, *factor_, {importance(), length()});
    }
    return feedback_;
  }

  const Plan& plan_;
  const Strip& strip_;
  const Columns columns_;
  FactorCache& factors_;
  const PlannedTensor& tensor_;
  const std::byte* bf16_ = nullptr;
  std::span<const float> weights_;
  std::optional<float> largest_;
  std::vector<float>& importance_;
  std::shared_ptr<const quant::Factor> factor_;
  quant::Feedback feedback_;
};

// Feedback needs whole rows.
bool encodes_in_panels(const Plan& plan, const Task& task) {
  return reads_in_panels(task) && feedback_moments(plan, task.tensor) == nullptr;
}

// A type is encoded for its first target, and copied to the others.
const Target& first_of_type(std::span<const Target> targets, const Target& target) {
  return *std::ranges::find(targets, target.type, &Target::type);
}

void encode_panels(const Plan& plan, const Strip& strip, std::span<const Target> targets, FactorCache& factors) {
  std::vector<float> importance;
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
      StripEncoder encoder(plan, tile, {column, width}, importance, factors);
      for (const Target& target : targets) {
        if (&first_of_type(targets, target) != &target) continue;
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

uint64_t encode_rows(const Plan& plan, const Strip& strip, std::span<const Target> targets, FactorCache& factors) {
  std::vector<float> importance;
  StripEncoder encoder(plan, strip, {0, row_length(strip.task.view->shape())}, importance, factors);
  uint64_t rounded_scales = 0;
  for (const Target& target : targets) {
    if (&first_of_type(targets, target) != &target) continue;
    std::byte* out = target.bytes + byte_size(target.type, strip.offset);
    if (moves_unchanged(*strip.task.piece, target.type)) {
      rounded_scales += strip.reader.move(strip.task.first + strip.offset, strip.count, out);
    } else {
      encoder.write(target.type, out);
    }
  }
  return rounded_scales;
}

}  // namespace

uint64_t rows_to_encode_together(const Plan& plan, const Task& task) {
  if (encodes_in_panels(plan, task)) return kPanelRows;
  return feedback_moments(plan, task.tensor) != nullptr ? quant::kFeedbackRows : 1;
}

uint64_t encode_strip(const Plan& plan, const Strip& strip, std::span<const Target> targets, FactorCache& factors) {
  uint64_t rounded_scales = 0;
  if (encodes_in_panels(plan, strip.task)) {
    encode_panels(plan, strip, targets, factors);
  } else {
    rounded_scales = encode_rows(plan, strip, targets, factors);
  }
  for (const Target& target : targets) {
    const Target& first = first_of_type(targets, target);
    if (&first == &target) continue;
    const uint64_t offset = byte_size(target.type, strip.offset);
    std::memcpy(target.bytes + offset, first.bytes + offset, byte_size(target.type, strip.count));
  }
  return rounded_scales;
}

}  // namespace togguf::pipeline
