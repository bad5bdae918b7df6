#include <array>
#include <cstring>
#include <map>
#include <unordered_set>

#include "quant/codec.h"
#include "quant/recipe/tensor_roles.h"
#include "verify/file/format_layer.h"

namespace togguf::verify {
namespace {

// NaN and infinity have every exponent bit set.
template <typename Word>
[[gnu::always_inline]] inline bool any_scale_full(const std::byte* first, uint64_t count, uint64_t stride,
                                                  Word exponent) {
  Word found = 0;
  for (uint64_t i = 0; i < count; ++i) {
    Word word;
    std::memcpy(&word, first + i * stride, sizeof word);
    found |= static_cast<Word>((word & exponent) == exponent);
  }
  return found != 0;
}

// Stops at the first weight that is not zero, so a sound matrix costs next to nothing.
bool decodes_to_zeros(TensorType type, const std::byte* blocks, uint64_t weights) {
  std::array<float, 256> values = {};
  for (uint64_t done = 0; done < weights; done += values.size()) {
    const uint64_t count = std::min<uint64_t>(values.size(), weights - done);
    quant::dequantize(type, blocks + byte_size(type, done), count, values.data());
    if (std::any_of(values.begin(), values.begin() + count, [](float value) { return value != 0; })) return false;
  }
  return true;
}

// Biases, small gates and convolutions may well be zero.
bool is_weight_matrix(const io::GgufTensor& tensor) {
  constexpr uint64_t kLeastSide = 16;
  return tensor.name.ends_with(".weight") && quant::has_codec(tensor.type) && tensor.shape.size() >= 2 &&
         row_length(tensor.shape) >= kLeastSide && matrix_rows(tensor.shape) >= kLeastSide;
}

// The last layers may use earlier ones' keys and values. llama.cpp still loads their own matrices, so zeros stand in.
bool is_never_computed(const io::GgufTensor& tensor, const Metadata& metadata) {
  const auto parts = quant::split_layer_name(tensor.name);
  if (!parts || (parts->ending != ".attn_k.weight" && parts->ending != ".attn_v.weight")) return false;
  const auto count_of = [&](std::string_view key) { return quant::hyperparameter(metadata, key).value_or(0); };
  return uint64_t{parts->layer} + count_of("attention.shared_kv_layers") >= count_of("block_count");
}

class FiniteScan : public pipeline::Workload {
 public:
  explicit FiniteScan(const Metadata& metadata) : metadata_(metadata) {}

  void add(const io::GgufTensor& tensor, const io::ByteRange& bytes) {
    const uint64_t step = round_down(4 << 20, layout_of(tensor.type).block_bytes);
    for (uint64_t at = 0; at < bytes.size; at += step)
      stretches_.push_back({&tensor, bytes.part(at, std::min(step, bytes.size - at)), at});
  }

  size_t job_count() const override { return stretches_.size(); }
  pipeline::JobNeeds needs(size_t job) const override { return {{stretches_[job].bytes}}; }

  std::vector<pipeline::Write> compute(size_t job, std::span<const std::byte* const> reads,
                                       std::byte* /*buffer*/) override {
    Stretch& stretch = stretches_[job];
    const TypeLayout& layout = layout_of(stretch.tensor->type);
    stretch.damaged = has_non_finite(layout.type, reads[0], stretch.bytes.size / layout.block_bytes);
    if (!is_weight_matrix(*stretch.tensor) || is_never_computed(*stretch.tensor, metadata_)) return {};
    const uint64_t matrix_bytes = matrix_bytes_of(*stretch.tensor);
    for (uint64_t at = 0, size = 0; at < stretch.bytes.size; at += size) {
      size = std::min(stretch.bytes.size - at, matrix_bytes - (stretch.start + at) % matrix_bytes);
      if (decodes_to_zeros(layout.type, reads[0] + at, size / layout.block_bytes * layout.block_weights)) {
        stretch.zero_bytes[(stretch.start + at) / matrix_bytes] = size;
      }
    }
    return {};
  }

  std::vector<std::string> damaged_tensors() const {
    std::vector<std::string> names;
    for (const Stretch& stretch : stretches_) {
      if (stretch.damaged && (names.empty() || names.back() != stretch.tensor->name))
        names.push_back(stretch.tensor->name);
    }
    return names;
  }

  std::vector<std::string> zero_matrices() const {
    std::vector<std::string> names;
    std::map<std::pair<const io::GgufTensor*, uint64_t>, uint64_t> found;
    for (const Stretch& stretch : stretches_) {
      const io::GgufTensor& tensor = *stretch.tensor;
      for (const auto& [matrix, bytes] : stretch.zero_bytes) {
        found[{&tensor, matrix}] += bytes;
        if (found[{&tensor, matrix}] < matrix_bytes_of(tensor)) continue;
        names.push_back(tensor.shape.size() > 2 ? fmt::format("matrix {} of {}", matrix, tensor.name) : tensor.name);
      }
    }
    return names;
  }

 private:
  struct Stretch {
    const io::GgufTensor* tensor;
    io::ByteRange bytes;
    uint64_t start;  // within the tensor
    bool damaged = false;
    std::map<uint64_t, uint64_t> zero_bytes;  // by matrix, where all its bytes in this stretch decode to zeros
  };

  static uint64_t matrix_bytes_of(const io::GgufTensor& tensor) {
    return byte_size(tensor.type, row_length(tensor.shape) * matrix_rows(tensor.shape));
  }

  const Metadata& metadata_;
  std::vector<Stretch> stretches_;
};

}  // namespace

bool has_non_finite(TensorType type, const std::byte* blocks, uint64_t count) {
  using enum TensorType;
  constexpr uint16_t kHalfExponent = 0x7C00;
  const uint64_t stride = layout_of(type).block_bytes;
  const auto half_at = [&](uint64_t offset) { return any_scale_full(blocks + offset, count, stride, kHalfExponent); };
  // clang-format off
  switch (type) {
    // With a constant stride the compiler vectorizes these.
    case F16: return any_scale_full(blocks, count, 2, kHalfExponent);
    case BF16: return any_scale_full<uint16_t>(blocks, count, 2, 0x7F80);
    case F32: return any_scale_full<uint32_t>(blocks, count, 4, 0x7F80'0000);
    case F64: return any_scale_full<uint64_t>(blocks, count, 8, uint64_t{0x7FF} << 52);
    case I8: case I16: case I32: case I64: case NVFP4: return false;
    case F8_E4M3: return any_scale_full<uint8_t>(blocks, count, 1, 0x7F);
    case MXFP4: return any_scale_full<uint8_t>(blocks, count, stride, 0xFF);
    // The scale's four nibbles head the last four 16-bit words.
    case IQ1_M: return any_scale_full<uint32_t>(blocks + stride - 4, count, stride, 0x7000'C000);
    case Q4_1: case Q5_1: case Q4_K: case Q5_K: return half_at(0) || half_at(2);
    case Q2_K: return half_at(stride - 4) || half_at(stride - 2);
    case Q3_K: case Q6_K: case TQ1_0: case TQ2_0: return half_at(stride - 2);
    case Q1_0: case Q4_0: case Q5_0: case Q8_0: case IQ1_S: case IQ2_XXS: case IQ2_XS: case IQ2_S: case IQ3_XXS: case IQ3_S:
    case IQ4_NL: case IQ4_XS: case Q2_0: return half_at(0);
  }
  // clang-format on
  return false;
}

void check_finite(std::span<const io::GgufFile> splits, const pipeline::StreamOptions& options, FileReport& report) {
  std::unordered_set<std::string_view> known_good;
  if (report.comparison) {
    for (const TensorComparison& tensor : report.comparison->tensors) {
      if (tensor.status == Status::passed && !tensor.has_zero_matrix) known_good.insert(tensor.name);
    }
  }
  FiniteScan scan(splits[0].metadata);
  for (const io::GgufFile& split : splits) {
    for (const io::GgufTensor& tensor : split.tensors) {
      if (!known_good.contains(tensor.name)) scan.add(tensor, split.bytes_of(tensor));
    }
  }
  report.format.check("values", [&] {
    if (scan.job_count() > 0) report.bytes_read += pipeline::stream(scan, options).bytes_read;
    const std::vector<std::string> damaged = scan.damaged_tensors();
    if (!damaged.empty()) throw Error("NaN or infinity in {}", first_of(damaged));
    const std::vector<std::string> zeros = scan.zero_matrices();
    if (!zeros.empty())
      throw Error(Code{"zero-matrix"}, "only zeros, as an unfinished download leaves, in {}", first_of(zeros));
    return "every scale and weight is finite, and no matrix is all zeros";
  });
}

}  // namespace togguf::verify
