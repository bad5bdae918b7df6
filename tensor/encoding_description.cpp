#include "tensor/encoding_description.h"

#include <cstdint>
#include <optional>
#include <type_traits>
#include <variant>
#include <vector>

#include "tensor/merge.h"

namespace togguf {
namespace {

// Structured bindings name every member, so that neither a new encoding nor a new member compiles until it is here.
class EncodingDescriber {
 public:
  void add(const Encoding& encoding) {
    add(encoding.index());
    std::visit([this](const auto& alternative) { add_members(alternative); }, encoding);
  }

  std::string bytes;

 private:
  void add_members(const PlainEncoding& encoding) {
    const auto& [dtype] = encoding;
    add(dtype);
  }
  void add_members(const GgufEncoding& encoding) {
    const auto& [type, dequantize] = encoding;
    add(type);
  }
  void add_members(const ConstantEncoding& encoding) {
    const auto& [values] = encoding;
    add(values);
  }
  void add_members(const ScaledEncoding& encoding) {
    const auto& [code, bits, row_bytes, grid, scales, zero_points, column_groups, global_scales, quantizes_input,
                 pairs_rows, scale_factor] = encoding;
    add_each(code, bits, row_bytes, grid, scales, zero_points, column_groups, global_scales, quantizes_input,
             pairs_rows, scale_factor);
  }
  void add_members(const GptqEncoding& encoding) {
    const auto& [bits, inputs, outputs, group_size, zero_point_bias, scales, zero_points, input_groups] = encoding;
    add_each(bits, inputs, outputs, group_size, zero_point_bias, scales, zero_points, input_groups);
  }
  void add_members(const AwqEncoding& encoding) {
    const auto& [outputs, group_size, scales, zero_points] = encoding;
    add_each(outputs, group_size, scales, zero_points);
  }
  void add_members(const AffineEncoding& encoding) {
    const auto& [bits, group_size, scales, biases] = encoding;
    add_each(bits, group_size, scales, biases);
  }
  void add_members(const CodeBookEncoding& encoding) {
    const auto& [levels, block_size, scales, quantized_scales] = encoding;
    add_each(levels, block_size, scales, quantized_scales);
  }
  void add_members(const ProductEncoding& encoding) {
    const auto& [dtype, factors] = encoding;
    add_each(dtype, factors);
  }
  void add_members(const MergedEncoding& encoding) {
    const auto& [base, base_offset, rows, columns, rank, scale, row_factors, column_factors, magnitudes] =
        *encoding.merge;
    add_each(base->encoding, base_offset, rows, columns, rank, scale, row_factors, column_factors, magnitudes);
  }

  void add(const LineFactors& factors) {
    const auto& [source, offset, line_stride, rank_stride, order] = factors;
    add_each(source->encoding, offset, line_stride, rank_stride, order);
  }
  void add(const Magnitudes& magnitudes) {
    const auto& [lengths, of_rows, norms] = magnitudes;
    add_each(lengths, of_rows, norms);
  }
  void add(const CodeBookEncoding::QuantizedScales& quantized) {
    const auto& [levels, scales, block_size, offset] = quantized;
    add_each(levels, scales, block_size, offset);
  }
  void add(const BlockGrid& grid) {
    const auto& [rows, columns, block_rows, block_columns] = grid;
    add_each(rows, columns, block_rows, block_columns);
  }
  void add(const MatrixScales& scales) {
    const auto& [table, divides, factor] = scales;
    add_each(table, divides, factor);
  }
  void add(const Table& table) {
    const auto& [range, dtype] = table;
    add_each(range, dtype);
  }
  void add(const io::ByteRange& range) { add(range.size); }

  template <typename Number>
    requires std::is_arithmetic_v<Number> || std::is_enum_v<Number>
  void add(Number number) {
    bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
  }
  template <typename Item>
  void add(const std::optional<Item>& item) {
    add(item.has_value());
    if (item) add(*item);
  }
  template <typename Item>
  void add(const std::vector<Item>& items) {
    add(items.size());
    for (const Item& item : items) add(item);
  }
  template <typename... Items>
  void add_each(const Items&... items) {
    (add(items), ...);
  }
};

}  // namespace

std::string describe(const Encoding& encoding) {
  EncodingDescriber describer;
  describer.add(encoding);
  return std::move(describer.bytes);
}

}  // namespace togguf
