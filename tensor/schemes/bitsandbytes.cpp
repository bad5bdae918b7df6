#include "tensor/schemes/bitsandbytes.h"

#include <string>

#include "simd/packed.h"
#include "tensor/schemes/prequantized_layout.h"

namespace togguf {
namespace {

using io::Dtype;
using io::StoredTensor;

// A few settings as JSON, stored as a tensor of bytes.
Json read_quant_state(const StoredTensor& state) {
  constexpr uint64_t kMaxBytes = 4096;
  require_stored_as(state, {Dtype::U8});
  if (state.bytes.size > kMaxBytes) throw stored_error(state, fmt::format("is past the limit of {} bytes", kMaxBytes));
  const Path& file = state.bytes.file->path;
  return Json::parse(io::File::open_to_read(file).read_at(state.bytes.offset, state.bytes.size),
                     fmt::format("{}: {}", file.string(), state.name));
}

uint64_t stated_block_size(const Json& value) {
  constexpr uint32_t kMaxBlock = 1 << 20;
  const auto size = value.as<uint32_t>();
  if (size == 0 || size % simd::kPackedRun != 0 || size > kMaxBlock) {
    throw value.wrong_kind(fmt::format("a multiple of {}, up to {}", simd::kPackedRun, kMaxBlock));
  }
  return size;
}

io::ByteRange stored_levels(const StoredTensor& levels, uint64_t count) {
  require_stored_as(levels, {Dtype::F32});
  require_stored_shape(levels, {count});
  return levels.bytes;
}

View code_book_weights(const StoredTensor& codes, const StoredTensor& state_tensor, UnusedTensors& unused) {
  const auto companion = [&](std::string_view suffix) -> const StoredTensor& {
    return take_companion(codes, codes.name + std::string(suffix), unused);
  };
  const Json state = read_quant_state(state_tensor);
  const auto shape = state.get<std::vector<uint64_t>>("shape");
  const std::optional<uint64_t> count = shape.size() > io::kMaxTensorAxes ? 0 : io::checked_element_count(shape);
  // For FSDP the same bytes are declared as floats, so the dtype says nothing.
  require_stored_as(codes, {codes.dtype});
  if (!count || shape.empty() || divide_up(*count, 2) != codes.bytes.size) {
    throw stored_error(codes, fmt::format("has {} bytes, which are not the 4-bit codes of the shape {} in {}",
                                          codes.bytes.size, to_string(shape), state_tensor.name));
  }

  CodeBookEncoding encoding{.levels = stored_levels(companion(".quant_map"), 16),
                            .block_size = stated_block_size(state.at("blocksize"))};
  const uint64_t blocks = divide_up(*count, encoding.block_size);
  const StoredTensor& peaks = companion(".absmax");
  require_stored_shape(peaks, {blocks});
  if (const std::optional<Json> size = state.find("nested_blocksize")) {
    require_stored_as(peaks, {Dtype::U8});
    const StoredTensor& outer = companion(".nested_absmax");
    encoding.scales = {peaks.bytes, Dtype::U8};
    encoding.quantized_scales = {.levels = stored_levels(companion(".nested_quant_map"), 256),
                                 .scales = scale_table(outer),
                                 .block_size = stated_block_size(*size),
                                 .offset = state.get<float>("nested_offset")};
    require_stored_shape(outer, {divide_up(blocks, encoding.quantized_scales->block_size)});
  } else {
    encoding.scales = scale_table(peaks);
  }
  return stored_view(codes.name, codes, std::move(encoding), shape);
}

View int8_weights(const StoredTensor& codes, const StoredTensor& peaks, UnusedTensors& unused) {
  require_stored_as(codes, {Dtype::I8});
  require_stored_rank(codes, 2, 2);
  require_stored_shape(peaks, {codes.shape[0]});
  if (const StoredTensor* format = unused.take(codes.name + "_format")) {
    if (io::read_numbers(*format) != std::vector<double>{0}) {
      throw stored_error(*format,
                         "says that the weights are tiled for one kind of GPU, and not in rows; convert the "
                         "unquantized model instead");
    }
  }
  const uint64_t columns = codes.shape[1];
  return stored_view(codes.name, codes,
                     ScaledEncoding{.code = ScaledEncoding::Code::int8,
                                    .row_bytes = columns,
                                    .grid = {codes.shape[0], columns, 1, columns},
                                    .scales = scale_table(peaks),
                                    .scale_factor = 1.0F / 127},
                     codes.shape);
}

}  // namespace

bool is_bitsandbytes_scale(const StoredTensor& tensor) {
  return tensor.name.ends_with(".absmax") || tensor.name.ends_with(".SCB");
}

std::optional<View> join_bitsandbytes(const StoredTensor& weights, UnusedTensors& unused) {
  const std::string& name = weights.name;
  for (const char* kind : {"nf4", "fp4"}) {
    const StoredTensor* state = unused.take(name + ".quant_state.bitsandbytes__" + kind);
    if (state != nullptr) return code_book_weights(weights, *state, unused);
  }
  if (unused.peek(name + ".absmax") != nullptr) {
    throw stored_error(weights, fmt::format("cannot be decoded: {}.quant_state.bitsandbytes__* is missing", name));
  }
  if (!name.ends_with(".weight")) return std::nullopt;
  const StoredTensor* peaks = unused.take(name.substr(0, name.rfind('.')) + ".SCB");
  return peaks != nullptr ? std::optional(int8_weights(weights, *peaks, unused)) : std::nullopt;
}

}  // namespace togguf
