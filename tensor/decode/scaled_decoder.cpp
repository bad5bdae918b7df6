// FP8, INT8, compressed-tensors' packed integers, MXFP4 and NVFP4: rows of codes under a grid of scales.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "simd/codes.h"
#include "simd/floats.h"
#include "tensor/decode/source_decoder.h"

namespace togguf {
namespace {

constexpr uint64_t kNibbleBlock = 32;  // the weights in a block of Q4_0 or MXFP4
constexpr uint64_t kNvfp4Group = 16;   // the weights that share a scale in a block of NVFP4

uint64_t code_byte(const ScaledEncoding& encoding, uint64_t row, uint64_t column) {
  if (encoding.pairs_rows) return row / 2 * encoding.row_bytes + column;
  return row * encoding.row_bytes + column * encoding.bits / 8;
}

uint64_t code_byte(const ScaledEncoding& encoding, uint64_t index) {
  return code_byte(encoding, index / encoding.grid.columns, index % encoding.grid.columns);
}

// The weights whose bytes a span needs. Where rows share bytes, a later weight may lie in an earlier byte.
SourceSpan stored_span(const ScaledEncoding& encoding, SourceSpan span) {
  if (!encoding.pairs_rows) return span;
  return {round_down(span.first, encoding.grid.columns), round_up(span.end, encoding.grid.columns)};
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
  if (code == e5m2 || code == e2m1) return simd::Code::e5m2;
  return code == int8 ? simd::Code::int8 : simd::Code::uint8;
}

class ScaledDecoder final : public SourceDecoder {
 public:
  ScaledDecoder(const ScaledEncoding& encoding, const LoadedSpan& loaded)
      : source_(loaded.source),
        encoding_(encoding),
        grid_(encoding_.grid),
        groups_(grid_.scales_per_row()),
        scale_size_(size_of(encoding_.scales.dtype)),
        first_byte_(code_byte(encoding_, stored_span(encoding_, loaded.span).first)),
        first_scale_row_(grid_.scale_row(loaded.span.first / grid_.columns)),
        first_zero_row_(loaded.span.first / grid_.columns / rows_per_zero_row(encoding_)),
        bytes_(loaded.bytes),
        scales_(groups_) {
    if (encoding_.code == ScaledEncoding::Code::offset_integer) zero_points_.assign(groups_, middle_code());
    if (encoding_.column_groups) column_groups_ = checked_groups(source_, bytes_.back(), grid_.columns, groups_);
  }

  void decode(uint64_t first, uint64_t count, float* out) override {
    for (uint64_t row = first / grid_.columns, column = first % grid_.columns; count > 0; ++row, column = 0) {
      const uint64_t length = std::min(count, grid_.columns - column);
      decode_row(row, column, length, out);
      count -= length;
      out += length;
    }
  }

  bool has_byte_columns(uint64_t stride) const override {
    return stride == grid_.columns && encoding_.bits == 8 && zero_points_.empty() && !encoding_.zero_points &&
           !encoding_.column_groups && !encoding_.global_scales;
  }

  void decode_column(uint64_t first, uint64_t count, const std::byte* codes, float* out) override {
    const uint64_t group = first % grid_.columns / grid_.block_columns;
    for (uint64_t row = first / grid_.columns, done = 0; done < count;) {
      const uint64_t length = std::min(count - done, grid_.rows - row % grid_.rows);
      load_column_scales({row, length, group});
      const simd::Groups groups{column_scales_.data(), nullptr, grid_.block_rows, row % grid_.rows % grid_.block_rows};
      simd::scale_codes(kernel_code(encoding_.code), codes + done, length, groups, out + done);
      row += length;
      done += length;
    }
  }

  const std::byte* locate(uint64_t index) const override {
    return bytes_[0] + (code_byte(encoding_, index) - first_byte_);
  }

  uint64_t move(uint64_t first, uint64_t count, std::byte* out) override {
    const TypeLayout& layout = layout_of(native_type_for(encoding_).value());
    uint64_t rounded = 0;
    for (uint64_t row = first / grid_.columns, column = first % grid_.columns; count > 0; ++row, column = 0) {
      const uint64_t blocks = std::min(count, grid_.columns - column) / layout.block_weights;
      rounded += move_row(layout, row, column, blocks, out);
      count -= blocks * layout.block_weights;
      out += blocks * layout.block_bytes;
    }
    return rounded;
  }

 private:
  // Rows of one matrix, and one column of their scales.
  struct ScaleColumn {
    uint64_t row = 0;
    uint64_t rows = 0;
    uint64_t group = 0;

    bool operator==(const ScaleColumn&) const = default;
  };

  void load_column_scales(const ScaleColumn& wanted) {
    if (std::exchange(loaded_column_, wanted) == wanted) return;
    const uint64_t count = grid_.scale_row(wanted.row + wanted.rows - 1) - grid_.scale_row(wanted.row) + 1;
    const std::byte* top = scales_at(wanted.row, wanted.group);
    unpacked_.resize(count * scale_size_);
    for (uint64_t i = 0; i < count; ++i) {
      std::memcpy(&unpacked_[i * scale_size_], top + i * groups_ * scale_size_, scale_size_);
    }
    column_scales_.resize(count);
    widen(encoding_.scales.dtype, unpacked_.data(), count, column_scales_.data());
    if (encoding_.scale_factor != 1) simd::multiply(column_scales_.data(), count, encoding_.scale_factor);
  }

  float middle_code() const { return static_cast<float>(1U << (encoding_.bits - 1)); }

  const std::byte* codes_at(uint64_t row, uint64_t column) const {
    return bytes_[0] + (code_byte(encoding_, row, column) - first_byte_);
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
    if (encoding_.scale_factor != 1) simd::multiply(scales_.data(), group_count, encoding_.scale_factor);
    if (encoding_.global_scales) apply_global_scale(row, group_count);
    if (encoding_.zero_points) load_zero_points(row, first_group, group_count);
    simd::scale_codes(kernel_code(encoding_.code), byte_codes(row, column, count), count, groups, out);
  }

  // The codes, one a byte.
  const std::byte* byte_codes(uint64_t row, uint64_t column, uint64_t count) {
    const std::byte* codes = codes_at(row, column);
    if (encoding_.bits == 8) return codes;
    if (encoding_.pairs_rows) {
      unpacked_.resize(count);
      simd::pick_e2m1(codes, count, row % 2 * 4, unpacked_.data());
      return unpacked_.data();
    }
    const uint64_t per_byte = 8 / encoding_.bits;
    const uint64_t packed = divide_up(column % per_byte + count, per_byte);
    unpacked_.resize(packed * per_byte);
    if (encoding_.code == ScaledEncoding::Code::e2m1) {
      simd::unpack_e2m1(codes, packed, unpacked_.data());
    } else {
      simd::unpack_codes(encoding_.bits, codes, packed, unpacked_.data());
    }
    return unpacked_.data() + column % per_byte;
  }

  // To the scales and not to the weights, which is how the libraries that write NVFP4 round.
  void apply_global_scale(uint64_t row, uint64_t count) {
    const MatrixScales& global = *encoding_.global_scales;
    const uint64_t entry = global.count() > 1 ? row / grid_.rows : 0;
    float scale = 0;
    widen(global.table.dtype, bytes_[encoding_.zero_points ? 3 : 2] + entry * size_of(global.table.dtype), 1, &scale);
    (global.divides ? simd::divide : simd::multiply)(scales_.data(), count, scale * global.factor);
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

  // Returns how many scales had to be rounded.
  uint64_t move_row(const TypeLayout& layout, uint64_t row, uint64_t column, uint64_t blocks, std::byte* out) {
    if (layout.type == TensorType::NVFP4) {
      if (simd::repack_nvfp4(codes_at(row, column), scales_at(row, column / kNvfp4Group), blocks, out)) return 0;
      throw InputError(source_.bytes.file->path, "{} has a scale that is negative or NaN, which NVFP4 cannot hold",
                       source_.name);
    }
    const size_t scale_bytes = layout.block_bytes - kNibbleBlock / 2;
    simd::repack_nibbles(codes_at(row, column), blocks, out + scale_bytes, layout.block_bytes);
    if (layout.type == TensorType::Q4_0) return move_scales(row, column, blocks, out, layout.block_bytes);
    move_exponents(row, column, blocks, out, layout.block_bytes);
    return 0;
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
  std::span<const std::byte* const>
      bytes_;  // codes, scales, then zero points, global scales and column groups if there are any
  std::vector<int32_t> column_groups_;

  // Of the row in hand.
  std::vector<float> scales_;
  std::vector<float> zero_points_;
  std::vector<std::byte> unpacked_;
  std::vector<std::byte> halves_;
  std::vector<float> restored_;

  ScaleColumn loaded_column_;
  std::vector<float> column_scales_;
};

}  // namespace

std::vector<io::ByteRange> ranges_for(const ScaledEncoding& encoding, const SourceTensor& source, SourceSpan span) {
  span = stored_span(encoding, span);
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
  if (encoding.global_scales) ranges.push_back(encoding.global_scales->table.bytes);
  if (encoding.column_groups) ranges.push_back(*encoding.column_groups);
  return ranges;
}

std::optional<TensorType> native_type_for(const ScaledEncoding& encoding) {
  const BlockGrid& grid = encoding.grid;
  if (encoding.bits != 4 || encoding.zero_points || encoding.column_groups || encoding.global_scales ||
      encoding.pairs_rows) {
    return std::nullopt;
  }
  const auto if_rows_fit = [&](TensorType type) {
    return grid.columns % layout_of(type).block_weights == 0 ? std::optional(type) : std::nullopt;
  };
  if (encoding.code != ScaledEncoding::Code::e2m1) {
    return grid.block_columns % kNibbleBlock == 0 ? if_rows_fit(TensorType::Q4_0) : std::nullopt;
  }
  if (encoding.scales.dtype == io::Dtype::F8_E8M0) return if_rows_fit(TensorType::MXFP4);
  return grid.block_columns == kNvfp4Group ? if_rows_fit(TensorType::NVFP4) : std::nullopt;
}

std::unique_ptr<SourceDecoder> decoder_for(const ScaledEncoding& encoding, const LoadedSpan& loaded) {
  return std::make_unique<ScaledDecoder>(encoding, loaded);
}

}  // namespace togguf
