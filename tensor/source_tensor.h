#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/tensor_type.h"
#include "io/checkpoint/stored_tensor.h"

namespace togguf {

// F64, F32, F16 or BF16 elements.
struct PlainEncoding {
  io::Dtype dtype;
};

// A GGUF source's tensor.
struct GgufEncoding {
  TensorType type;
  void (*dequantize)(TensorType type, const std::byte* blocks, size_t count, float* out);
};

// Values that a family computed. No file holds them.
struct ConstantEncoding {
  std::vector<float> values;
};

// A row-major table of numbers that accompanies quantized weights.
struct Table {
  io::ByteRange bytes;
  io::Dtype dtype = io::Dtype::F32;
};

// How a stack of matrices is cut into blocks that share a scale. The last blocks of each matrix may be short.
struct BlockGrid {
  uint64_t rows = 1;  // of one matrix
  uint64_t columns = 1;
  uint64_t block_rows = 1;
  uint64_t block_columns = 1;

  uint64_t scales_per_row() const { return divide_up(columns, block_columns); }
  // `row` counts through the whole stack.
  uint64_t scale_row(uint64_t row) const { return row / rows * divide_up(rows, block_rows) + row % rows / block_rows; }
};

// One number for a whole stack of matrices, or one for each of them.
struct MatrixScales {
  Table table;
  bool divides = false;
  float factor = 1;  // of each number in the table

  uint64_t count() const { return table.bytes.size / size_of(table.dtype); }
};

// weight = (code - zero point) * scale. Codes narrower than a byte are packed along rows, lowest bits first.
struct ScaledEncoding {
  // An `offset_integer` is unsigned, and its zero point is half its range unless `zero_points` gives one.
  enum class Code { e4m3, e5m2, e2m1, int8, offset_integer } code;
  uint32_t bits = 8;
  uint64_t row_bytes = 0;  // with any padding
  BlockGrid grid;
  Table scales;
  // One for each scale. I32: codes packed down the columns. I8: signed, from the middle of the codes' range.
  std::optional<Table> zero_points;
  // I32: the scale of each column, where the columns of a block are not neighbours.
  std::optional<io::ByteRange> column_groups;
  // NVFP4's second scale, which multiplies or divides each of `scales`.
  std::optional<MatrixScales> global_scales;
  // The checkpoint was calibrated for inputs as narrow as its weights. Decoding does not depend on it.
  bool quantizes_input = false;
  // A byte holds the 4-bit codes of one column in two rows, in place of two columns in one row.
  bool pairs_rows = false;
  // Of each of `scales`. bitsandbytes stores a row's largest magnitude, which is 127 times its scale.
  float scale_factor = 1;
};

// An [inputs, outputs] matrix whose 32-bit words each pack the codes of consecutive inputs.
struct GptqEncoding {
  uint32_t bits = 4;
  uint64_t inputs = 0;
  uint64_t outputs = 0;
  uint64_t group_size = 0;
  uint32_t zero_point_bias = 0;               // version 1 stores each zero point less one
  Table scales;                               // [groups, outputs]
  io::ByteRange zero_points;                  // [groups, outputs], packed along rows
  std::optional<io::ByteRange> input_groups;  // I32: the group of each input

  uint64_t groups() const { return divide_up(inputs, group_size); }
};

// An [inputs, outputs] matrix whose 32-bit words each pack the 4-bit codes of 8 consecutive outputs, even ones first.
struct AwqEncoding {
  uint64_t outputs = 0;
  uint64_t group_size = 0;    // in inputs
  Table scales;               // [groups, outputs]
  io::ByteRange zero_points;  // [groups, outputs], packed as the codes are
};

// MLX: weight = code * scale + bias. The codes are one stream of bits, lowest first.
struct AffineEncoding {
  uint32_t bits = 4;
  uint64_t group_size = 0;  // a multiple of 16
  Table scales;
  Table biases;
};

// bitsandbytes: weight = levels[code] * scale. The codes have 4 bits, high nibble first, and blocks ignore rows.
struct CodeBookEncoding {
  // Double quantization: scale = levels[byte] * scales[block / block_size] + offset.
  struct QuantizedScales {
    io::ByteRange levels;  // 256 F32
    Table scales;
    uint64_t block_size = 0;
    float offset = 0;
  };

  io::ByteRange levels;     // 16 F32
  uint64_t block_size = 0;  // a multiple of 16
  Table scales;             // U8 if they are quantized
  std::optional<QuantizedScales> quantized_scales;
};

// Plain elements, each multiplied by the element of another tensor at the same place.
struct ProductEncoding {
  io::Dtype dtype;
  Table factors;
};

// A matrix of another source, plus a LoRA adapter's low-rank product.
struct Merge;
struct MergedEncoding {
  std::shared_ptr<const Merge> merge;
};

using Encoding = std::variant<PlainEncoding, GgufEncoding, ConstantEncoding, ScaledEncoding, GptqEncoding,
                              ProductEncoding, MergedEncoding, AwqEncoding, AffineEncoding, CodeBookEncoding>;

// A run of weights, numbered in the order in which they are stored. Decoding happens in these coordinates, so block
// scales survive any view.
struct SourceTensor {
  std::string name;
  io::ByteRange bytes;
  Encoding encoding;
};

}  // namespace togguf
