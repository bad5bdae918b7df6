// FP8, INT8, compressed-tensors' packed integers and MXFP4: rows of codes under a grid of scales.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "simd/codes.h"
#include "simd/floats.h"
#include "tensor/decode/source_decoder.h"

namespace togguf {
namespace {

constexpr uint64_t kNibbleBlock = 32;  // the weights in a block of Q4_0 or MXFP4

uint64_t code_byte(const ScaledEncoding& encoding, uint64_t index) {
  return index / encoding.grid.columns * encoding.row_bytes + index % encoding.grid.columns * encoding.bits / 8;
}

// How many rows of weights share a row of the table of zero points.
uint64_t rows_per_zero_row(const ScaledEncoding& encoding) {
  return encoding.zero_points && encoding.zero_points->dtype == io::Dtype::I32 ? 32 / encoding.bits : 1;
}

io::ByteRange table_rows(const Table& table, uint64_t width, uint64_t first, uint64_t last) {
  const uint64_t row_bytes = width * size_of(table.dtype);
  return table.bytes.part(first * row_bytes, (last - first + 1) * row_bytes);
}

simd::Code kernel_code(ScaledEncoding::Code code) {
  using enum ScaledEncoding::Code;
  if (code == e4m3) return simd::Code::e4m3;
  if (code == e5m2) return simd::Code::e5m2;
  if (code == e2m1) return simd::Code::e2m1;
  return code == int8 ? simd::Code::int8 : simd::Code::uint8;
}

class ScaledDecoder final : public SourceDecoder {
 public:
  ScaledDecoder(const SourceTensor& source, SourceSpan span, std::span<const std::byte* const> bytes)
      : source_(source),
        encoding_(std::get<ScaledEncoding>(source.encoding)),
        grid_(encoding_.grid),
        groups_(grid_.scales_per_row()),
        scale_size_(size_of(encoding_.scales.dtype)),
        first_byte_(code_byte(encoding_, span.first)),
        first_scale_row_(grid_.scale_row(span.first / grid_.columns)),
        first_zero_row_(span.first / grid_.columns / rows_per_zero_row(encoding_)),
        bytes_(bytes),
        scales_(groups_) {
    if (encoding_.code == ScaledEncoding::Code::offset_integer) zero_points_.assign(groups_, middle_code());
    if (encoding_.column_groups) column_groups_ = checked_groups(source, bytes.back(), grid_.columns, groups_);
  }

  void decode(uint64_t first, uint64_t count, float* out) override {
    for (uint64_t row = first / grid_.columns, column = first % grid_.columns; count > 0; ++row, column = 0) {
      const uint64_t length = std::min(count, grid_.columns - column);
      decode_row(row, column, length, out);
      count -= length;
      out += length;
    }
  }

  const std::byte* locate(uint64_t index) const override {
    return bytes_[0] + (code_byte(encoding_, index) - first_byte_);
  }

  uint64_t move(uint64_t first, uint64_t count, std::byte* out) override {
    const TypeLayout& layout = layout_of(*scaled_native_type(encoding_));
    const size_t scale_bytes = layout.block_bytes - kNibbleBlock / 2;
    uint64_t rounded = 0;
    for (uint64_t row = first / grid_.columns, column = first % grid_.columns; count > 0; ++row, column = 0) {
      const uint64_t blocks = std::min(count, grid_.columns - column) / kNibbleBlock;
      simd::repack_nibbles(codes_at(row, column), blocks, out + scale_bytes, layout.block_bytes);
      if (layout.type == TensorType::MXFP4) {
        move_exponents(row, column, blocks, out, layout.block_bytes);
      } else {
        rounded += move_scales(row, column, blocks, out, layout.block_bytes);
      }
      count -= blocks * kNibbleBlock;
      out += blocks * layout.block_bytes;
    }
    return rounded;
  }

 private:
  float middle_code() const { return static_cast<float>(1U << (encoding_.bits - 1)); }

  const std::byte* codes_at(uint64_t row, uint64_t column) const {
    return bytes_[0] + (row * encoding_.row_bytes + column * encoding_.bits / 8 - first_byte_);
  }

  const std::byte* scales_at(uint64_t row, uint64_t group) const {
    return bytes_[1] + ((grid_.scale_row(row) - first_scale_row_) * groups_ + group) * scale_size_;
  }

  void decode_row(uint64_t row, uint64_t column, uint64_t count, float* out) {
    simd::Groups groups{scales_.data(), zero_points_.data(), grid_.block_columns, column % grid_.block_columns};
    uint64_t first_group = column / grid_.block_columns;
    uint64_t group_count = divide_up(groups.skipped + count, grid_.block_columns);
    if (encoding_.column_groups) {
      groups.indices = column_groups_.data() + column;
      first_group = 0;
      group_count = groups_;
    }
    widen(encoding_.scales.dtype, scales_at(row, first_group), group_count, scales_.data());
    if (encoding_.zero_points) load_zero_points(row, first_group, group_count);

    const std::byte* codes = codes_at(row, column);
    if (encoding_.bits < 8) {
      const uint64_t per_byte = 8 / encoding_.bits;
      const uint64_t packed = divide_up(column % per_byte + count, per_byte);
      unpacked_.resize(packed * per_byte);
      simd::unpack_codes(encoding_.bits, codes, packed, unpacked_.data());
      codes = unpacked_.data() + column % per_byte;
    }
    simd::scale_codes(kernel_code(encoding_.code), codes, count, groups, out);
  }

  void load_zero_points(uint64_t row, uint64_t first_group, uint64_t count) {
    const uint64_t sharing = rows_per_zero_row(encoding_);
    const uint64_t first = (row / sharing - first_zero_row_) * groups_ + first_group;
    if (encoding_.zero_points->dtype == io::Dtype::I8) {
      for (uint64_t i = 0; i < count; ++i)
        zero_points_[i] = middle_code() + std::to_integer<int8_t>(bytes_[2][first + i]);
      return;
    }
    const uint64_t bit = row % sharing * encoding_.bits;
    const std::byte* bytes = bytes_[2] + first * 4 + bit / 8;
    const uint32_t mask = (1U << encoding_.bits) - 1;
    for (uint64_t i = 0; i < count; ++i) {
      zero_points_[i] = static_cast<float>(std::to_integer<uint32_t>(bytes[i * 4]) >> bit % 8 & mask);
    }
  }

  void move_exponents(uint64_t row, uint64_t column, uint64_t blocks, std::byte* out, size_t stride) const {
    const std::byte* exponents = scales_at(row, column / kNibbleBlock);
    if (std::memchr(exponents, 0xFF, blocks)) {
      throw InputError(source_.bytes.file->path, "{} has a scale that is NaN", source_.name);
    }
    for (uint64_t i = 0; i < blocks; ++i) out[i * stride] = exponents[i];
  }

  uint64_t move_scales(uint64_t row, uint64_t column, uint64_t blocks, std::byte* out, size_t stride) {
    const uint64_t first_group = column / grid_.block_columns;
    const uint64_t count = (column + blocks * kNibbleBlock - 1) / grid_.block_columns - first_group + 1;
    halves_.resize(count * 2);
    restored_.resize(count);
    widen(encoding_.scales.dtype, scales_at(row, first_group), count, scales_.data());
    simd::narrow_to_f16(scales_.data(), count, halves_.data());
    simd::widen_f16(halves_.data(), count, restored_.data());
    if (!std::isfinite(simd::largest_magnitude(restored_.data(), count))) {
      throw InputError(source_.bytes.file->path, "{} has a scale of {}, which does not fit the F16 scale of Q4_0",
                       source_.name, simd::largest_magnitude(scales_.data(), count));
    }

    uint64_t rounded = 0;
    uint64_t position = column % grid_.block_columns;
    for (uint64_t block = 0, group = 0; block < blocks; ++block) {
      std::memcpy(out + block * stride, &halves_[group * 2], 2);
      rounded += restored_[group] != scales_[group] ? 1 : 0;
      position += kNibbleBlock;
      if (position == grid_.block_columns) {
        position = 0;
        ++group;
      }
    }
    return rounded;
  }

  const SourceTensor& source_;
  const ScaledEncoding& encoding_;
  BlockGrid grid_;
  uint64_t groups_;
  uint64_t scale_size_;
  uint64_t first_byte_;
  uint64_t first_scale_row_;
  uint64_t first_zero_row_;
  std::span<const std::byte* const> bytes_;  // codes, scales, then zero points and column groups if there are any
  std::vector<int32_t> column_groups_;

  // Of the row in hand.
  std::vector<float> scales_;
  std::vector<float> zero_points_;
  std::vector<std::byte> unpacked_;
  std::vector<std::byte> halves_;
  std::vector<float> restored_;
};

}  // namespace

std::vector<io::ByteRange> scaled_ranges(const SourceTensor& source, SourceSpan span) {
  const auto& encoding = std::get<ScaledEncoding>(source.encoding);
  const BlockGrid& grid = encoding.grid;
  const uint64_t first_row = span.first / grid.columns;
  const uint64_t last_row = (span.end - 1) / grid.columns;
  const uint64_t first_byte = code_byte(encoding, span.first);
  std::vector<io::ByteRange> ranges = {
      source.bytes.part(first_byte, code_byte(encoding, span.end - 1) + 1 - first_byte),
      table_rows(encoding.scales, grid.scales_per_row(), grid.scale_row(first_row), grid.scale_row(last_row))};
  if (encoding.zero_points) {
    const uint64_t sharing = rows_per_zero_row(encoding);
    ranges.push_back(table_rows(*encoding.zero_points, grid.scales_per_row(), first_row / sharing, last_row / sharing));
  }
  if (encoding.column_groups) ranges.push_back(*encoding.column_groups);
  return ranges;
}

std::optional<TensorType> scaled_native_type(const ScaledEncoding& encoding) {
  if (encoding.code == ScaledEncoding::Code::e2m1) return TensorType::MXFP4;
  const bool whole_blocks =
      encoding.grid.columns % kNibbleBlock == 0 && encoding.grid.block_columns % kNibbleBlock == 0;
  if (encoding.bits == 4 && whole_blocks && !encoding.zero_points && !encoding.column_groups) return TensorType::Q4_0;
  return std::nullopt;
}

std::unique_ptr<SourceDecoder> scaled_decoder(const SourceTensor& source, SourceSpan span,
                                              std::span<const std::byte* const> bytes) {
  return std::make_unique<ScaledDecoder>(source, span, bytes);
}

}  // namespace togguf
