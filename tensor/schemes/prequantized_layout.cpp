#include "tensor/schemes/prequantized_layout.h"

#include <algorithm>

namespace togguf {

using io::Dtype;
using io::StoredTensor;

InputError stored_error(const StoredTensor& tensor, std::string_view problem) {
  return {tensor.bytes.file->path, "{} {}", tensor.name, problem};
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

std::optional<BlockGrid> scale_grid(const QuantizationScheme& scheme, const Shape& shape, const Shape& scales) {
  const uint64_t rows = matrix_rows(shape);
  const uint64_t columns = row_length(shape);
  BlockGrid grid{rows, columns, rows, columns};
  Shape found = scales;
  if (scheme.block && !scales.empty()) {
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
