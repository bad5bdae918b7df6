#include "tensor/schemes/prequantized.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <unordered_set>

#include "io/store/json_file.h"
#include "io/store/remote/remote.h"
#include "tensor/schemes/bitsandbytes.h"
#include "tensor/schemes/mlx_weights.h"
#include "tensor/schemes/prequantized_layout.h"
#include "tensor/schemes/unused_tensors.h"

namespace togguf {
namespace {

using io::Dtype;
using io::StoredTensor;
using Scheme = QuantizationScheme;

// They tell a runtime how to quantize activations and its cache, and say nothing about the weights.
constexpr std::string_view kRuntimeScales[] = {
    ".input_scale",     "_proj_input_scale", ".input_scale_ub", ".input_zero_point", ".output_scale",
    "activation_scale", ".qscale_act",       ".q_scale",        ".k_scale",          ".v_scale",
    ".kv_scale",        ".prob_scale",       ".k_zero_point",   ".v_zero_point",     ".input_global_scale",
    ".k_proj.k_bias",   ".v_proj.v_bias"};

bool is_fp8(Dtype dtype) { return dtype == Dtype::F8_E4M3 || dtype == Dtype::F8_E5M2; }

std::string_view without_suffix(std::string_view name, std::string_view suffix) {
  return name.substr(0, name.size() - suffix.size());
}

// Joining reads these one by one, which from a server would take a round trip for each matrix.
void prefetch_deciding_tensors(const std::vector<StoredTensor>& stored, const std::vector<Scheme>& schemes) {
  const bool reads_biases = std::ranges::any_of(schemes, &Scheme::drops_zero_biases);
  std::vector<io::ByteRange> ranges;
  for (const StoredTensor& tensor : stored) {
    if (!tensor.bytes.file || !tensor.bytes.file->blob) continue;
    const std::string& name = tensor.name;
    if ((reads_biases && name.ends_with(".bias")) || (schemes.size() > 1 && name.ends_with(".weight_shape")) ||
        name.find(".quant_state.") != std::string::npos || name.ends_with(".weight_format")) {
      ranges.push_back(tensor.bytes);
    }
  }
  io::prefetch(ranges);
}

double stated_columns(const StoredTensor& weight_shape) {
  require_stored_shape(weight_shape, {2});
  return io::read_numbers(weight_shape)[1];
}

// Joins quantized weights with their scales, and remembers which stored tensors that used up.
class TensorJoiner {
 public:
  TensorJoiner(const std::vector<StoredTensor>& stored, std::vector<Scheme> schemes, std::optional<Json> mlx)
      : schemes_(std::move(schemes)),
        mlx_(std::move(mlx)),
        has_bitsandbytes_(std::ranges::any_of(stored, is_bitsandbytes_scale)),
        unused_(stored) {}

  // Nothing unless the tensor holds quantized weights.
  std::optional<View> join(const StoredTensor& tensor) {
    using enum QuantizationScheme::Kind;
    const std::string_view name = tensor.name;
    if (name.ends_with("scale") || name.ends_with("_scale_inv")) return std::nullopt;
    if (std::optional<View> view = has_bitsandbytes_ ? join_bitsandbytes(tensor, unused_) : std::nullopt) return view;
    if (mlx_ && tensor.dtype == Dtype::U32 && name.ends_with(".weight")) return join_mlx(tensor, *mlx_, unused_);
    if (is_fp8(tensor.dtype)) return scaled_bytes(tensor);
    if (has(int8) && tensor.dtype == Dtype::I8 && name.ends_with(".weight")) return scaled_bytes(tensor);
    if (holds_fp4(tensor)) return fp4(tensor);
    if (has(packed_integers) && name.ends_with(".weight_packed")) return packed(tensor);
    if (has(gptq) && name.ends_with(".qweight")) return gptq_matrix(tensor);
    if (has(awq) && name.ends_with(".qweight")) return awq_matrix(tensor);
    if (has(mxfp4) && name.ends_with("_blocks")) return mxfp4_experts(tensor);
    if (name.ends_with(".weight_packed") || name.ends_with(".qweight") ||
        (name.ends_with("_blocks") && tensor.dtype == Dtype::U8)) {
      throw stored_error(tensor, "holds packed weights that no quantization_config in config.json describes");
    }
    if (tensor.dtype == Dtype::U8 && name.ends_with(".weight") && tensor.shape.size() == 2 &&
        std::ranges::min(tensor.shape) == 1) {
      throw stored_error(tensor,
                         "holds bitsandbytes' 4-bit codes, but their scales (absmax) were not saved; merge the "
                         "adapter into the 16-bit base model instead");
    }
    return std::nullopt;
  }

  const StoredTensor* take(std::string_view stem, std::string_view suffix = "") {
    return unused_.take(joined(stem, suffix));
  }

  bool is_shared_scale(const StoredTensor& tensor) const { return shared_scales_.contains(&tensor); }

 private:
  // Qwen cuts a large table into "shard_N" modules, and keeps the one scale of them all beside those.
  const StoredTensor* shared_scale(std::string_view name, std::string_view suffix) {
    const size_t shard = name.rfind(".shard_");
    const StoredTensor* scale =
        shard == name.npos ? nullptr : peek(std::string(name.substr(0, shard)) + ".weight", suffix);
    if (!scale || element_count(scale->shape) != 1) return nullptr;
    shared_scales_.insert(scale);
    return scale;
  }

  // Good until the next call. A model of 1,024 experts has millions of names looked up.
  std::string_view joined(std::string_view stem, std::string_view suffix) const {
    return suffix.empty() ? stem : std::string_view(name_buffer_.assign(stem).append(suffix));
  }

  bool has(Scheme::Kind kind) const { return std::ranges::count(schemes_, kind, &Scheme::kind) > 0; }

  // The first scheme of the kind that fits. If none does, the checks of the first say why.
  const Scheme& choose(Scheme::Kind kind, const std::function<bool(const Scheme&)>& fits) const {
    for (const Scheme& scheme : schemes_) {
      if (scheme.kind == kind && (schemes_.size() == 1 || fits(scheme))) return scheme;
    }
    return *std::ranges::find(schemes_, kind, &Scheme::kind);
  }

  const StoredTensor* peek(std::string_view stem, std::string_view suffix) const {
    return unused_.peek(joined(stem, suffix));
  }

  // `name` is that of the unquantized weights. Despite its name, a weight_scale_inv multiplies too.
  const StoredTensor* find_scales(std::string_view name) const {
    for (const std::string_view suffix : {"_scale", "_scale_inv", "_weight_scale"}) {  // the last for fused experts
      if (const StoredTensor* scales = peek(name, suffix)) return scales;
    }
    if (!name.ends_with(".weight")) return nullptr;
    const StoredTensor* deepseek = peek(without_suffix(name, "weight"), "scale");
    return deepseek ? deepseek : peek(without_suffix(name, "weight"), "qscale_weight");
  }

  const StoredTensor& require_scales(const StoredTensor& weights, std::string_view name) {
    const StoredTensor* scales = find_scales(name);
    if (const StoredTensor* shared = scales ? nullptr : shared_scale(name, "_scale")) return *shared;
    if (!scales) {
      throw stored_error(weights, fmt::format("is {} without a scale: {}_scale_inv or {}_scale is missing",
                                              name_of(weights.dtype), name, name));
    }
    take(name, "_zero_point");  // symmetric, yet some versions save the zeros
    return *take(scales->name);
  }

  bool has_input_scale(std::string_view name) const {
    const std::string stem =
        name.ends_with(".weight") ? std::string(without_suffix(name, "weight")) : std::string(name) + "_";
    return peek(stem, "input_scale") || peek(stem, "input_global_scale");
  }

  const StoredTensor& require(const StoredTensor& weights, std::string_view stem, std::string_view suffix) {
    return take_companion(weights, joined(stem, suffix), unused_);
  }

  void drop_if_zero(const std::string& name) {
    const StoredTensor* found = unused_.peek(name);
    if (found == nullptr || found->shape.size() != 1) return;
    if (std::ranges::all_of(io::read_numbers(*found), std::logical_not())) unused_.take(name);
  }

  std::optional<io::ByteRange> group_order(const Scheme& scheme, const StoredTensor& weights, std::string_view stem,
                                           std::string_view suffix, uint64_t inputs) {
    const bool needed = scheme.reorders_groups && scheme.block;
    const StoredTensor* order = needed ? &require(weights, stem, suffix) : take(stem, suffix);
    if (!order) return std::nullopt;
    require_stored_as(*order, {Dtype::I32});
    require_stored_shape(*order, {inputs});
    return order->bytes;
  }

  View scaled_bytes(const StoredTensor& weights) {
    using enum ScaledEncoding::Code;
    const std::string_view name = weights.name;
    require_stored_as(weights, {Dtype::F8_E4M3, Dtype::F8_E5M2, Dtype::I8});
    const StoredTensor& scales = require_scales(weights, name);
    require_stored_rank(weights, 2, 3);
    const Table table = weights.dtype == Dtype::I8 ? scale_table(scales) : float_code_scale_table(scales);
    const auto grid_in = [&](const Scheme& scheme) { return scale_grid(scheme, weights.shape, scales.shape); };
    const auto named = std::ranges::find_if(schemes_, [&](const Scheme& one) { return grid_in(one).has_value(); });
    // MXFP8 is told by its scales, since a config that mixes it with blocks of FP8 names only those.
    const Scheme scheme = named != schemes_.end() ? *named : Scheme{.block = Scheme::Block{1, 32}};
    if (named == schemes_.end() && (table.dtype != Dtype::F8_E8M0 || !grid_in(scheme))) {
      throw stored_error(scales, fmt::format("has shape {}, which quantization_config does not allow for weights of {}",
                                             to_string(scales.shape), to_string(weights.shape)));
    }
    ScaledEncoding encoding{.code = weights.dtype == Dtype::I8        ? int8
                                    : weights.dtype == Dtype::F8_E4M3 ? e4m3
                                                                      : e5m2,
                            .row_bytes = row_length(weights.shape),
                            .grid = grid_in(scheme).value(),
                            .scales = table};
    encoding.column_groups = group_order(scheme, weights, name, "_g_idx", encoding.row_bytes);
    return stored_view(name, weights, std::move(encoding), weights.shape);
  }

  // Bytes are FP4 if their scales are bytes too.
  bool holds_fp4(const StoredTensor& tensor) const {
    if (tensor.dtype != Dtype::U8 && tensor.dtype != Dtype::I8) return false;
    if (tensor.name.ends_with(".weight_packed") || peek(tensor.name, "_scale_2")) return true;
    const StoredTensor* scales = find_scales(tensor.name);
    return scales && size_of(scales->dtype) == 1;
  }

  // Inkling 2 stores each expert's largest weight, and the number that divides those into scales.
  MatrixScales scales_from_peaks(const StoredTensor& bytes) {
    const StoredTensor& denominator = require(bytes, bytes.name, "_outer_scale_denominator");
    if (element_count(denominator.shape) != 1) require_stored_shape(denominator, {1});
    const auto factor = static_cast<float>(1 / io::read_numbers(denominator)[0]);
    if (!std::isfinite(factor) || factor <= 0) throw stored_error(denominator, "should be a finite number above 0");
    return {.table = matrix_scale_table(require(bytes, bytes.name, "_amax"), bytes), .factor = factor};
  }

  View fp4(const StoredTensor& bytes) {
    const bool is_compressed_tensors = bytes.name.ends_with("_packed");
    const std::string_view name = without_suffix(bytes.name, is_compressed_tensors ? "_packed" : "");
    const StoredTensor& scales = require_scales(bytes, name);
    ScaledEncoding encoding = fp4_encoding(bytes, scales);
    if (scales.dtype == Dtype::F8_E4M3 && peek(name, "_outer_scale_denominator")) {
      encoding.global_scales = scales_from_peaks(bytes);
    } else if (scales.dtype == Dtype::F8_E4M3) {
      const StoredTensor* shared = shared_scale(name, "_scale_2");
      const StoredTensor& global = shared                  ? *shared
                                   : is_compressed_tensors ? require(bytes, name, "_global_scale")
                                                           : require(bytes, scales.name, "_2");
      encoding.global_scales = {.table = matrix_scale_table(global, bytes), .divides = is_compressed_tensors};
      encoding.quantizes_input = has_input_scale(name);
    } else if (peek(name, "_global_scale") || peek(scales.name, "_2")) {
      require_stored_as(scales, {Dtype::F8_E4M3});
    }
    take(name, "_shape");
    Shape shape = bytes.shape;
    shape[shape.size() - (encoding.pairs_rows ? 2 : 1)] *= 2;
    return stored_view(name, bytes, std::move(encoding), std::move(shape));
  }

  View packed(const StoredTensor& words) {
    const std::string_view name = without_suffix(words.name, "_packed");
    require_stored_as(words, {Dtype::I32});
    require_stored_rank(words, 2, 2);
    const StoredTensor& scales = require(words, name, "_scale");
    const StoredTensor* true_shape = schemes_.size() > 1 ? &require(words, name, "_shape") : take(name, "_shape");
    const Scheme& scheme = choose(Scheme::Kind::packed_integers, [&](const Scheme& one) {
      const double columns = stated_columns(*true_shape);
      return std::ceil(columns * one.bits / 32) == static_cast<double>(words.shape[1]) &&
             (one.block ? std::ceil(columns / one.block->columns) : 1) ==
                 static_cast<double>(row_length(scales.shape)) &&
             one.symmetric == (peek(name, "_zero_point") == nullptr);
    });
    const uint64_t per_word = 32 / scheme.bits;
    const uint64_t rows = words.shape[0];
    uint64_t columns = words.shape[1] * per_word;
    // Words that make whole groups are taken to have no padding, which spares a read for each of Kimi K2's 69,000
    // matrices. If they had some, the family would refuse the shape.
    if (true_shape && (!scheme.block || columns % scheme.block->columns != 0)) {
      const double stated = stated_columns(*true_shape);
      if (!(stated <= static_cast<double>(columns) && stated > static_cast<double>(columns - per_word))) {
        throw stored_error(*true_shape, fmt::format("gives {} columns, but {} packs {}", stated, words.name, columns));
      }
      columns = static_cast<uint64_t>(stated);
    }

    ScaledEncoding encoding{.code = ScaledEncoding::Code::offset_integer,
                            .bits = scheme.bits,
                            .row_bytes = words.shape[1] * 4,
                            .grid = {rows, columns, 1, scheme.block ? scheme.block->columns : columns},
                            .scales = scale_table(scales),
                            .column_groups = group_order(scheme, words, name, "_g_idx", columns)};
    const uint64_t groups = encoding.grid.scales_per_row();
    require_stored_shape(scales, {rows, groups});
    if (scheme.symmetric) {
      take(name, "_zero_point");
    } else {
      const StoredTensor& zeros = require(words, name, "_zero_point");
      require_stored_as(zeros, {Dtype::I32, Dtype::I8});
      require_stored_shape(zeros, {zeros.dtype == Dtype::I8 ? rows : divide_up(rows, per_word), groups});
      encoding.zero_points = {zeros.bytes, zeros.dtype};
    }
    return stored_view(name, words, std::move(encoding), {rows, columns});
  }

  View gptq_matrix(const StoredTensor& words) {
    const std::string_view stem = without_suffix(words.name, "qweight");
    require_stored_as(words, {Dtype::I32});
    require_stored_rank(words, 2, 2);
    const uint64_t outputs = words.shape[1];
    const StoredTensor& scales = require(words, stem, "scales");
    const StoredTensor& zeros = require(words, stem, "qzeros");
    const Scheme& scheme = choose(Scheme::Kind::gptq, [&](const Scheme& one) {
      const uint64_t groups = one.block ? divide_up(words.shape[0] * 32 / one.bits, one.block->columns) : 1;
      return zeros.shape == Shape{groups, divide_up(outputs * one.bits, 32)};
    });
    if (words.shape[0] * 32 % scheme.bits != 0) {
      throw stored_error(
          words, fmt::format("has shape {}, which is not whole codes of {} bits", to_string(words.shape), scheme.bits));
    }
    const uint64_t inputs = words.shape[0] * 32 / scheme.bits;
    GptqEncoding encoding{.bits = scheme.bits,
                          .inputs = inputs,
                          .outputs = outputs,
                          .group_size = scheme.block ? scheme.block->columns : inputs,
                          .zero_point_bias = scheme.zero_point_bias,
                          .scales = scale_table(scales),
                          .zero_points = zeros.bytes,
                          .input_groups = group_order(scheme, words, stem, "g_idx", inputs)};
    require_stored_shape(scales, {encoding.groups(), outputs});
    require_stored_as(zeros, {Dtype::I32});
    require_stored_shape(zeros, {encoding.groups(), divide_up(outputs * scheme.bits, 32)});
    if (scheme.drops_zero_biases) drop_if_zero(std::string(stem) + "bias");
    return stored_view(std::string(stem) + "weight", words, std::move(encoding), {inputs, outputs}).transpose(0, 1);
  }

  View awq_matrix(const StoredTensor& words) {
    const std::string_view stem = without_suffix(words.name, "qweight");
    require_stored_as(words, {Dtype::I32});
    require_stored_rank(words, 2, 2);
    const uint64_t inputs = words.shape[0];
    const uint64_t outputs = words.shape[1] * 8;
    const StoredTensor& scales = require(words, stem, "scales");
    const StoredTensor& zeros = require(words, stem, "qzeros");
    const auto group_size = [inputs](const Scheme& one) { return one.block ? one.block->columns : inputs; };
    const auto grid = [&](const Scheme& one) { return Shape{divide_up(inputs, group_size(one)), outputs}; };
    const Scheme& scheme = choose(Scheme::Kind::awq, [&](const Scheme& one) { return scales.shape == grid(one); });
    require_stored_shape(scales, grid(scheme));
    require_stored_as(zeros, {Dtype::I32});
    require_stored_shape(zeros, {scales.shape[0], words.shape[1]});
    AwqEncoding encoding{.outputs = outputs,
                         .group_size = std::min(group_size(scheme), inputs),
                         .scales = scale_table(scales),
                         .zero_points = zeros.bytes};
    return stored_view(std::string(stem) + "weight", words, std::move(encoding), {inputs, outputs}).transpose(0, 1);
  }

  // Stored as [expert, out, in], where the BF16 release has [expert, in, out].
  View mxfp4_experts(const StoredTensor& blocks) {
    const std::string_view name = without_suffix(blocks.name, "_blocks");
    require_stored_as(blocks, {Dtype::U8});
    require_stored_rank(blocks, 4, 4);
    const Shape& stored = blocks.shape;
    require_stored_shape(blocks, {stored[0], stored[1], stored[2], 16});
    const StoredTensor& scales = require(blocks, name, "_scales");
    require_stored_as(scales, {Dtype::U8, Dtype::F8_E8M0});
    require_stored_shape(scales, {stored[0], stored[1], stored[2]});
    const uint64_t columns = stored[2] * 32;
    ScaledEncoding encoding{.code = ScaledEncoding::Code::e2m1,
                            .bits = 4,
                            .row_bytes = columns / 2,
                            .grid = {stored[1], columns, 1, 32},
                            .scales = {scales.bytes, Dtype::F8_E8M0}};
    return stored_view(name, blocks, std::move(encoding), {stored[0], stored[1], columns}).transpose(1, 2);
  }

  std::vector<Scheme> schemes_;
  std::optional<Json> mlx_;
  bool has_bitsandbytes_;
  UnusedTensors unused_;
  mutable std::string name_buffer_;
  std::unordered_set<const StoredTensor*> shared_scales_;
};

}  // namespace

std::map<std::string, View, std::less<>> logical_tensors(const std::vector<StoredTensor>& stored, const Json& config,
                                                         const Json& modelopt) {
  // The file is often left behind in a folder whose weights are no longer quantized.
  const bool has_bytes = std::ranges::any_of(stored, [](const StoredTensor& one) { return size_of(one.dtype) == 1; });
  const std::optional<Json> mlx = mlx_settings(config);
  const bool has_no_scheme = mlx || stale_quantization(stored, config);
  std::vector<Scheme> schemes =
      has_no_scheme ? std::vector<Scheme>(1) : read_quantization_schemes(config, has_bytes ? modelopt : Json());
  prefetch_deciding_tensors(stored, schemes);
  TensorJoiner joiner(stored, std::move(schemes), mlx);
  std::map<std::string, View, std::less<>> tensors;
  const auto add = [&](const StoredTensor& tensor, View view) {
    const std::string name = view.pieces().empty() ? tensor.name : view.pieces().front().source->name;
    const size_t count = tensors.size();
    // The names come sorted.
    tensors.emplace_hint(tensors.end(), name, std::move(view));
    if (tensors.size() == count) {
      throw stored_error(tensor, "is in the checkpoint both quantized and unquantized");
    }
  };

  for (const StoredTensor& tensor : stored) {
    if (std::optional<View> view = joiner.join(tensor)) {
      joiner.take(tensor.name);
      add(tensor, std::move(*view));
    }
  }
  for (const StoredTensor& tensor : stored) {
    const auto ends_name = [&](std::string_view suffix) { return tensor.name.ends_with(suffix); };
    if (!joiner.take(tensor.name) || joiner.is_shared_scale(tensor) || std::ranges::any_of(kRuntimeScales, ends_name))
      continue;
    add(tensor, stored_view(tensor.name, tensor, PlainEncoding{tensor.dtype}, tensor.shape));
  }
  return tensors;
}

std::optional<std::string> stale_quantization(const std::vector<StoredTensor>& stored, const Json& config) {
  const auto holds_no_codes = [](const StoredTensor& tensor) {
    // The last two are those of positions and masks.
    constexpr Dtype kPlain[] = {Dtype::BF16, Dtype::F16, Dtype::F32, Dtype::F64, Dtype::I64, Dtype::BOOL};
    return std::ranges::count(kPlain, tensor.dtype) > 0;
  };
  if (stored.empty() || !std::ranges::all_of(stored, holds_no_codes)) return std::nullopt;
  return mlx_settings(config) ? "MLX" : method_that_only_packs(config);
}

Json read_modelopt_config(const Path& folder) { return io::load_json_if_present(folder / "hf_quant_config.json"); }

void require_weights(const View& view) {
  for (const Piece& piece : view.pieces()) {
    const auto* plain = std::get_if<PlainEncoding>(&piece.source->encoding);
    if (!plain) continue;
    const Dtype dtype = plain->dtype;
    if (dtype == Dtype::F64 || dtype == Dtype::F32 || dtype == Dtype::F16 || dtype == Dtype::BF16) continue;
    throw InputError(piece.source->bytes.file->path,
                     "{} is {}, and no quantization_config says how to decode that into weights", piece.source->name,
                     name_of(dtype));
  }
}

void require_integers(const View& view) {
  for (const Piece& piece : view.pieces()) {
    const auto* plain = std::get_if<PlainEncoding>(&piece.source->encoding);
    if (plain && (plain->dtype == Dtype::I32 || plain->dtype == Dtype::I64)) continue;
    throw view.mismatch("should be a table of I32 or I64; was the whole checkpoint cast to another type?");
  }
}

}  // namespace togguf
