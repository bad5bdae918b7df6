#include "tensor/schemes/prequantized_layout.h"

#include <algorithm>

namespace togguf {

using io::Dtype;
using io::StoredTensor;

InputError stored_error(const StoredTensor& tensor, std::string_view problem) {
  return {tensor.bytes.file->path, "{} {}", tensor.name, problem};
}

View stored_view(std::string_view name, const StoredTensor& tensor, Encoding encoding, Shape shape) {
  return View::of(std::make_shared<SourceTensor>(SourceTensor{std::string(name), tensor.bytes, std::move(encoding)}),
                  std::move(shape), tensor.strides);
}

const StoredTensor& take_companion(const StoredTensor& weights, std::string_view name, UnusedTensors& unused) {
  const StoredTensor* found = unused.take(name);
  if (!found) throw stored_error(weights, fmt::format("cannot be decoded: {} is missing", name));
  return *found;
}

void require_stored_as(const StoredTensor& tensor, std::initializer_list<Dtype> dtypes) {
  if (std::ranges::find(dtypes, tensor.dtype) == dtypes.end()) {
    throw stored_error(tensor, fmt::format("is {}, where the quantization scheme has {}", name_of(tensor.dtype),
                                           name_of(*dtypes.begin())));
  }
  if (!tensor.strides.empty()) throw stored_error(tensor, "is quantized but not contiguous; save it as safetensors");
  if (element_count(tensor.shape) == 0) throw stored_error(tensor, "is quantized but empty");
}

void require_stored_shape(const StoredTensor& tensor, const Shape& shape) {
  if (tensor.shape == shape) return;
  throw stored_error(tensor, fmt::format("has shape {}, but its weights and quantization_config imply {}",
                                         to_string(tensor.shape), to_string(shape)));
}

void require_stored_rank(const StoredTensor& tensor, size_t least, size_t most) {
  if (tensor.shape.size() >= least && tensor.shape.size() <= most) return;
  throw stored_error(
      tensor, fmt::format("has shape {}, which the quantization scheme does not allow", to_string(tensor.shape)));
}

Table scale_table(const StoredTensor& scales) {
  require_stored_as(scales, {Dtype::F32, Dtype::BF16, Dtype::F16, Dtype::F8_E8M0});
  return {scales.bytes, scales.dtype};
}

Table float_code_scale_table(const StoredTensor& scales) {
  if (scales.dtype != Dtype::U8) return scale_table(scales);
  require_stored_as(scales, {Dtype::U8});
  return {scales.bytes, Dtype::F8_E8M0};
}

Table matrix_scale_table(const StoredTensor& scales, const StoredTensor& weights) {
  require_stored_as(scales, {Dtype::F32, Dtype::BF16, Dtype::F16});
  const uint64_t count = element_count(scales.shape);
  if (count > 1 && (weights.shape.size() != 3 || scales.shape[0] != count || weights.shape[0] != count)) {
    throw stored_error(scales, fmt::format("has shape {}, but should hold one number for {}, or one for each expert",
                                           to_string(scales.shape), weights.name));
  }
  return {scales.bytes, scales.dtype};
}

ScaledEncoding fp4_encoding(const StoredTensor& bytes, const StoredTensor& scales) {
  require_stored_as(bytes, {Dtype::U8, Dtype::I8});
  require_stored_rank(bytes, 2, 3);
  require_stored_as(scales, {Dtype::F8_E4M3, Dtype::F8_E8M0, Dtype::U8});
  const bool is_nvfp4 = scales.dtype == Dtype::F8_E4M3;
  const uint64_t rows = matrix_rows(bytes.shape);
  const uint64_t width = row_length(bytes.shape);
  ScaledEncoding encoding{.code = ScaledEncoding::Code::e2m1,
                          .bits = 4,
                          .row_bytes = width,
                          .scales = {scales.bytes, is_nvfp4 ? Dtype::F8_E4M3 : Dtype::F8_E8M0}};
  const auto has_groups = [&](size_t axis, uint64_t group) {
    Shape shape = bytes.shape;
    shape[axis] = shape[axis] * 2 / group;
    return bytes.shape[axis] * 2 % group == 0 && scales.shape == shape;
  };
  const size_t last = bytes.shape.size() - 1;
  // ModelOpt's W4A8 variant of NVFP4 has groups of 32.
  for (const uint64_t group : {32, 16}) {
    if (has_groups(last, group)) {
      encoding.grid = {rows, 2 * width, 1, group};
      return encoding;
    }
    if (!is_nvfp4) break;
    // ModelOpt packs fused [expert, in, out] tensors along `in`.
    if (last == 2 && has_groups(1, group)) {
      encoding.grid = {2 * rows, width, group, 1};
      encoding.pairs_rows = true;
      return encoding;
    }
  }
  throw stored_error(
      scales, fmt::format("has shape {}, but {} has a scale for every {} of the bytes {}", to_string(scales.shape),
                          is_nvfp4 ? "NVFP4" : "MXFP4", is_nvfp4 ? 8 : 16, to_string(bytes.shape)));
}

std::optional<BlockGrid> scale_grid(const QuantizationScheme& scheme, const Shape& shape, const Shape& scales) {
  if (const uint64_t shards = scheme.row_shards; shards > 1) {
    if (shape.size() != 2 || shape[0] % shards != 0 || !scheme.block) return std::nullopt;
    const BlockGrid grid{shape[0] / shards, shape[1], scheme.block->rows, scheme.block->columns};
    return scales == Shape{grid.scale_row(shape[0]), grid.scales_per_row()} ? std::optional(grid) : std::nullopt;
  }
  const uint64_t rows = matrix_rows(shape);
  const uint64_t columns = row_length(shape);
  BlockGrid grid{rows, columns, rows, columns};
  Shape found = scales;
  if (scheme.block && !scales.empty() && scales != Shape{1}) {
    grid = {rows, columns, scheme.block->rows, scheme.block->columns};
    // ModelOpt keeps the axes that it reduced.
    if (found.size() == 4 && found[1] == 1 && found[3] == 1) found = {found[0], found[2]};
  } else if (element_count(scales) == 1) {
    const uint64_t all_rows = element_count(shape) / columns;
    return BlockGrid{all_rows, columns, all_rows, columns};
  } else if (shape.size() == 3 && ((scheme.scales_expert_columns && scales == Shape{shape[0], columns, 1}) ||
                                   (rows != columns && scales == Shape{shape[0], columns}))) {
    return BlockGrid{rows, columns, rows, 1};
  } else {
    found.resize(std::max(found.size(), shape.size()), 1);
    if (matrix_rows(found) != 1) grid.block_rows = 1;
    if (row_length(found) != 1) grid.block_columns = 1;
  }
  Shape expected = shape;
  expected[shape.size() - 2] = divide_up(rows, grid.block_rows);
  expected.back() = grid.scales_per_row();
  return found == expected ? std::optional(grid) : std::nullopt;
}

}  // namespace togguf
