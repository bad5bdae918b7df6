#include "tensor/schemes/mlx_weights.h"

#include <algorithm>
#include <string>

#include "simd/packed.h"
#include "tensor/schemes/prequantized_layout.h"

namespace togguf {
namespace {

using io::Dtype;
using io::StoredTensor;

struct MlxMode {
  std::string_view name;
  uint32_t bits;
  uint32_t group_size;
};

// With the sizes that MLX takes by default. Only the first mode has others.
constexpr MlxMode kMlxModes[] = {{"affine", 4, 64}, {"mxfp4", 4, 32}, {"mxfp8", 8, 32}, {"nvfp4", 4, 16}};

// A module's own settings replace the model's whole, so what they leave out is MLX's default.
MlxMode mode_of_module(const Json& settings, std::string_view module) {
  const std::optional<Json> own = settings.find(module);
  const Json stated = own && own->is_object() ? *own : settings;
  const auto* usual = std::ranges::find(kMlxModes, stated.get<std::string_view>("mode", "affine"), &MlxMode::name);
  if (usual == std::end(kMlxModes)) throw stated.at("mode").wrong_kind("affine, mxfp4, mxfp8 or nvfp4");
  const MlxMode mode = {usual->name, stated.get("bits", usual->bits), stated.get("group_size", usual->group_size)};
  if (mode.name != "affine") {
    if (mode.bits != usual->bits) throw stated.at("bits").wrong_kind(std::to_string(usual->bits));
    if (mode.group_size != usual->group_size) {
      throw stated.at("group_size").wrong_kind(std::to_string(usual->group_size));
    }
  }
  if (mode.bits == 0 || mode.bits > 8) throw stated.at("bits").wrong_kind("from 1 to 8");
  if (mode.group_size == 0 || mode.group_size % simd::kPackedRun != 0) {
    throw stated.at("group_size").wrong_kind(fmt::format("a multiple of {}", simd::kPackedRun));
  }
  return mode;
}

}  // namespace

std::optional<Json> mlx_settings(const Json& config) {
  // mlx-lm writes both. It reads the first, beside which the second may be left from the model that it started with.
  for (const std::string_view key : {"quantization", "quantization_config"}) {
    std::optional<Json> settings = config.find(key);
    if (settings && settings->is_object() && settings->has("group_size") && settings->has("bits") &&
        !settings->has("quant_method")) {
      return settings;
    }
  }
  return std::nullopt;
}

View join_mlx(const StoredTensor& words, const Json& settings, UnusedTensors& unused) {
  const std::string module = words.name.substr(0, words.name.rfind('.'));
  const MlxMode mode = mode_of_module(settings, module);
  require_stored_as(words, {Dtype::U32});
  require_stored_rank(words, 2, 3);
  const uint64_t row_bits = words.shape.back() * 32;
  if (row_bits % (uint64_t{mode.bits} * mode.group_size) != 0) {
    throw stored_error(words, fmt::format("has shape {}, whose rows are not whole groups of {} codes of {} bits",
                                          to_string(words.shape), mode.group_size, mode.bits));
  }
  Shape shape = words.shape;
  const uint64_t columns = shape.back() = row_bits / mode.bits;
  Shape groups = shape;
  groups.back() /= mode.group_size;

  const StoredTensor& scales = take_companion(words, module + ".scales", unused);
  require_stored_shape(scales, groups);
  if (mode.name == "affine") {
    const StoredTensor& biases = take_companion(words, module + ".biases", unused);
    require_stored_shape(biases, groups);
    return stored_view(words.name, words,
                       AffineEncoding{.bits = mode.bits,
                                      .group_size = mode.group_size,
                                      .scales = scale_table(scales),
                                      .biases = scale_table(biases)},
                       shape);
  }
  require_stored_as(scales, {Dtype::U8});
  return stored_view(words.name, words,
                     ScaledEncoding{.code = mode.bits == 8 ? ScaledEncoding::Code::e4m3 : ScaledEncoding::Code::e2m1,
                                    .bits = mode.bits,
                                    .row_bytes = row_bits / 8,
                                    .grid = {matrix_rows(shape), columns, 1, mode.group_size},
                                    .scales = {scales.bytes, mode.name == "nvfp4" ? Dtype::F8_E4M3 : Dtype::F8_E8M0}},
                     shape);
}

}  // namespace togguf
