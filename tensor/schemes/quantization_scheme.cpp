#include "tensor/schemes/quantization_scheme.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/text.h"
#include "io/checkpoint/text_config.h"

namespace togguf {
namespace {

using SchemeKind = QuantizationScheme::Kind;
using Schemes = std::vector<QuantizationScheme>;

constexpr size_t kMaxSchemes = 64;

InputError unsupported_scheme(const Json& value, std::string_view known) {
  return value.error(fmt::format(
      "is {}, which togguf cannot decode (it knows {}); convert the unquantized model instead", value.dump(), known));
}

// The text in lower case, if it is one of `known`.
std::string known_variant(const Json& value, const std::vector<std::string>& known) {
  std::string text = lower_case(value.as<std::string_view>());
  if (std::ranges::find(known, text) == known.end()) throw unsupported_scheme(value, join(known));
  return text;
}

uint32_t code_bits(const Json& value) {
  const auto bits = value.as<double>();
  if (bits != 2 && bits != 4 && bits != 8) throw unsupported_scheme(value, "2, 4, 8");
  return static_cast<uint32_t>(bits);
}

uint32_t gptq_bits(const Json& value) {
  const auto bits = value.as<double>();
  if (bits != 2 && bits != 3 && bits != 4 && bits != 8) throw unsupported_scheme(value, "2, 3, 4, 8");
  return static_cast<uint32_t>(bits);
}

uint32_t awq_bits(const Json& value) {
  if (value.as<double>() != 4) throw unsupported_scheme(value, "4");
  return 4;
}

QuantizationScheme::Block scale_block(const Json& value) {
  const auto sizes = value.as<std::vector<uint32_t>>();
  if (sizes.size() != 2 || sizes[0] == 0 || sizes[1] == 0) throw value.error("must be two positive numbers");
  return {sizes[0], sizes[1]};
}

// -1 stands for whole rows.
std::optional<QuantizationScheme::Block> scale_group(const Json& value) {
  const auto size = value.as<int32_t>();
  if (size == -1) return std::nullopt;
  if (size <= 0) throw value.error("must be positive or -1");
  return QuantizationScheme::Block{1, static_cast<uint32_t>(size)};
}

// A count of scales tells two sizes of block apart only if one is at least twice the other.
void add_scheme(Schemes& schemes, const QuantizationScheme& scheme, const Json& origin) {
  if (std::ranges::count(schemes, scheme) > 0) return;
  const auto alike = [](uint64_t one, uint64_t other) { return std::max(one, other) < 2 * std::min(one, other); };
  for (const QuantizationScheme& other : schemes) {
    if (scheme.block && other.block && scheme.block != other.block && alike(scheme.block->rows, other.block->rows) &&
        alike(scheme.block->columns, other.block->columns)) {
      throw origin.error("has groups of nearly the size of another scheme's, which togguf cannot tell apart");
    }
  }
  if (schemes.size() == kMaxSchemes) throw origin.error(fmt::format("is past the limit of {} schemes", kMaxSchemes));
  schemes.push_back(scheme);
}

Schemes gptq_schemes(const Json& settings, const Json& config) {
  QuantizationScheme usual{.kind = SchemeKind::gptq,
                           .bits = gptq_bits(settings.at("bits")),
                           .block = scale_group(settings.at("group_size")),
                           .zero_point_bias = 1,
                           .reorders_groups = settings.get("desc_act", false),
                           .drops_zero_biases = !config.get("attention_bias", false) && !config.get("mlp_bias", false)};
  if (const auto format = settings.find({"checkpoint_format", "format"})) {
    if (known_variant(*format, {"gptq", "gptq_v2"}) == "gptq_v2") usual.zero_point_bias = 0;
  }
  if (settings.get("is_marlin_format", false)) throw unsupported_scheme(settings.at("is_marlin_format"), "false");

  Schemes schemes = {usual};
  // GPTQModel's exceptions for some modules. Those that start with "-:" stay unquantized.
  for (const auto& [modules, changes] : settings.find("dynamic").value_or(Json()).members()) {
    if (modules.starts_with("-:") || !changes.is_object()) continue;
    QuantizationScheme scheme = usual;
    if (const auto bits = changes.find("bits")) scheme.bits = gptq_bits(*bits);
    if (const auto size = changes.find("group_size")) scheme.block = scale_group(*size);
    add_scheme(schemes, scheme, changes);
  }
  return schemes;
}

Schemes awq_schemes(const Json& settings) {
  // The others tile the words for one kernel.
  for (const std::string_view key : {"version", "format", "checkpoint_format"}) {
    if (const auto layout = settings.find(key)) known_variant(*layout, {"gemm"});
  }
  if (lower_case(settings.get<std::string_view>("backend", "")) == "llm-awq") {
    throw unsupported_scheme(settings.at("backend"), "autoawq");
  }
  const std::optional<Json> bits = settings.find({"bits", "w_bit"});
  const std::optional<Json> group = settings.find({"group_size", "q_group_size"});
  return {{.kind = SchemeKind::awq,
           .bits = bits ? awq_bits(*bits) : 4,
           .block = group ? scale_group(*group) : QuantizationScheme::Block{1, 128}}};
}

// Rotated weights decode to numbers that only a runtime which rotates back can use.
std::optional<Json> stated_rotations(const Json& settings) {
  for (const std::string_view key : {"transform_config", "rotation_config", "hadamard_config"}) {
    if (auto found = settings.find(key); found && (found->is_string() || found->size() > 0)) return found;
  }
  return std::nullopt;
}

Schemes auto_round_schemes(const Json& settings) {
  std::optional<Json> stated = settings.find("packing_format");
  // Early releases name the packing where later ones name a kernel.
  if (!stated && settings.get<std::string_view>("backend", "").starts_with("auto_round"))
    stated = settings.at("backend");
  const std::string packing =
      stated ? known_variant(*stated, {"auto_round:auto_gptq", "auto_round:gptq", "auto_round:gptq:exllamav2", "auto",
                                       "auto_round", "auto_round:gptqmodel", "auto_round:auto_awq", "auto_round:awq"})
             : "auto";
  const bool is_awq = packing.ends_with("awq");
  const auto bits_of = is_awq ? awq_bits : gptq_bits;
  const QuantizationScheme usual{
      .kind = is_awq ? SchemeKind::awq : SchemeKind::gptq,
      .bits = bits_of(settings.at("bits")),
      .block = scale_group(settings.at("group_size")),
      .zero_point_bias = packing == "auto_round" || packing.ends_with("gptqmodel") ? 0U : 1U};
  Schemes schemes = {usual};
  for (const auto& [module, changes] : settings.find("extra_config").value_or(Json()).members()) {
    if (!changes.is_object() || changes.get("bits", usual.bits) > 8) continue;  // left unquantized
    QuantizationScheme scheme = usual;
    if (const auto bits = changes.find("bits")) scheme.bits = bits_of(*bits);
    if (const auto size = changes.find("group_size")) scheme.block = scale_group(*size);
    add_scheme(schemes, scheme, changes);
  }
  return schemes;
}

std::string compressed_strategy(const Json& weights, bool packed) {
  if (const auto strategy = weights.find("strategy")) {
    return packed ? known_variant(*strategy, {"group", "channel"})
                  : known_variant(*strategy, {"group", "channel", "tensor", "block"});
  }
  return weights.has("group_size") ? "group" : "tensor";
}

bool reorders_groups(const Json& weights) {
  const std::optional<Json> order = weights.find("actorder");
  if (!order || order->is_bool()) return order && order->as<bool>();
  return order->as<std::string_view>() == "group" || order->as<std::string_view>() == "dynamic";
}

QuantizationScheme compressed_group_scheme(const Json& weights, bool packed) {
  QuantizationScheme scheme{.bits = code_bits(weights.at("num_bits")), .symmetric = weights.get("symmetric", true)};
  if (packed) {
    known_variant(weights.at("type"), {"int"});
    scheme.kind = SchemeKind::packed_integers;
  } else {
    if (known_variant(weights.at("type"), {"float", "int"}) == "int") scheme.kind = SchemeKind::int8;
    if (scheme.bits != 8) throw unsupported_scheme(weights.at("num_bits"), "8, unless weights are packed integers");
    if (!scheme.symmetric)
      throw unsupported_scheme(weights.at("symmetric"), "true, unless weights are packed integers");
  }
  const std::string strategy = compressed_strategy(weights, packed);
  if (strategy == "group") scheme.block = scale_group(weights.at("group_size"));
  if (strategy == "block") scheme.block = scale_block(weights.at("block_structure"));
  scheme.reorders_groups = reorders_groups(weights);
  return scheme;
}

// The tensors say all that decoding needs, so this only refuses what they would not show.
QuantizationScheme compressed_fp4_scheme(const Json& weights) {
  known_variant(weights.at("type"), {"float"});
  if (!weights.get("symmetric", true)) throw unsupported_scheme(weights.at("symmetric"), "true, for FP4");
  if (reorders_groups(weights)) throw unsupported_scheme(weights.at("actorder"), "static, for FP4");
  return {};
}

Schemes compressed_tensors_schemes(const Json& settings) {
  if (const auto sparsity = settings.find("sparsity_config"); sparsity && sparsity->has("format")) {
    known_variant(sparsity->at("format"), {"dense"});
  }
  const auto format_of = [](const Json& holder) {
    return known_variant(holder.at("format"),
                         {"pack-quantized", "float-quantized", "int-quantized", "naive-quantized", "mxfp8-quantized",
                          "nvfp4-pack-quantized", "mxfp4-pack-quantized", "dense"});
  };
  const bool is_mixed = settings.get<std::string_view>("format") == "mixed-precision";
  if (!is_mixed && format_of(settings) == "dense") return {};

  Schemes schemes;
  for (const auto& [name, group] : settings.at("config_groups").members()) {
    const std::optional<Json> weights = group.find("weights");
    if (!weights) continue;
    const std::string format = format_of(is_mixed || group.has("format") ? group : settings);
    if (format == "dense") continue;
    const bool is_fp4 = format.ends_with("fp4-pack-quantized");
    add_scheme(schemes,
               is_fp4 ? compressed_fp4_scheme(*weights) : compressed_group_scheme(*weights, format == "pack-quantized"),
               *weights);
  }
  return schemes;
}

// Those left out scale the input first (AWQ, SmoothQuant), add a low-rank term, or pack integers.
QuantizationScheme modelopt_scheme(const Json& settings) {
  const std::string algorithm = known_variant(
      settings.at("quant_algo"), {"fp8", "fp8_per_channel_per_token", "fp8_pb_wo", "mxfp8", "nvfp4", "w4a16_nvfp4",
                                  "w4a8_nvfp4_fp8", "mxfp4", "w4a16_mxfp4", "w4a8_mxfp4_fp8"});
  if (algorithm != "fp8_pb_wo") return {};
  std::optional<QuantizationScheme::Block> block = QuantizationScheme::Block{1, 128};
  if (const auto size = settings.find("group_size")) block = scale_group(*size);
  if (block) block->rows = block->columns;
  return {.block = block};
}

Schemes modelopt_schemes(const Json& settings, Schemes schemes = {}) {
  if (!settings.has("quant_algo")) return schemes.empty() ? Schemes(1) : schemes;  // only the cache is quantized
  if (lower_case(settings.get<std::string_view>("quant_algo")) != "mixed_precision") {
    add_scheme(schemes, modelopt_scheme(settings), settings);
    return schemes;
  }
  for (const auto& [module, layer] : settings.find("quantized_layers").value_or(Json()).members()) {
    if (layer.has("quant_algo")) add_scheme(schemes, modelopt_scheme(layer), layer);
  }
  return schemes.empty() ? Schemes(1) : schemes;
}

Schemes fp8_schemes(const Json& settings, const Json& config) {
  QuantizationScheme scheme;
  if (const auto block = settings.find("weight_block_size")) scheme.block = scale_block(*block);
  // ModelOpt keeps the settings of an FP8 model of which it made a part NVFP4.
  Schemes schemes = modelopt_schemes(settings, {scheme});
  // MiMo's attention was quantized after it had been cut up for as many GPUs as it has heads of keys.
  const Json text = io::text_config_of(config);
  if (scheme.block && text.get<std::string_view>("model_type", "").starts_with("mimo_v2")) {
    scheme.row_shards = std::max(text.get<uint32_t>("num_key_value_heads", 1), 1U);
    schemes.push_back(scheme);
  }
  return schemes;
}

std::optional<Json> stated_quantization(const Json& config) {
  const std::initializer_list<std::string_view> keys = {"quantization_config", "compression_config"};
  std::optional<Json> settings = config.find(keys);
  return settings ? settings : io::text_config_of(config).find(keys);
}

// Before transformers 4.31, its settings had no quant_method.
bool is_early_bitsandbytes(const Json& settings) {
  return !settings.has("quant_method") && (settings.has("load_in_4bit") || settings.has("load_in_8bit"));
}

}  // namespace

std::optional<std::string> method_that_only_packs(const Json& config) {
  const std::optional<Json> settings = stated_quantization(config);
  if (!settings || stated_rotations(*settings)) return std::nullopt;
  if (is_early_bitsandbytes(*settings)) return "bitsandbytes";
  std::string method = lower_case(settings->get<std::string_view>("quant_method", ""));
  // These keep floats, and round or rotate them as the model runs.
  if (method.empty() || method == "bitnet" || method == "fp_quant" || method == "quark") return std::nullopt;
  return method;
}

std::vector<QuantizationScheme> read_quantization_schemes(const Json& config, const Json& modelopt) {
  std::optional<Json> settings = stated_quantization(config);
  if (settings && is_early_bitsandbytes(*settings)) return Schemes(1);
  if (const std::optional<Json> rotations = stated_rotations(settings.value_or(Json()))) {
    throw rotations->error("describes rotated weights, which llama.cpp cannot run; convert the unquantized model");
  }
  if (!settings || !settings->has("quant_method")) {
    if (!settings || settings->size() == 0) settings = modelopt;
    // hf_quant_config.json nests what config.json has at the top, and some releases copy the one into the other.
    if (settings->has("quantization")) return modelopt_schemes(settings->at("quantization"));
    if (settings->size() == 0 || settings->has("quant_algo")) return modelopt_schemes(*settings);
  }

  const std::string method = known_variant(
      settings->at("quant_method"), {"fp8", "mxfp8", "fbgemm_fp8", "modelopt", "compressed-tensors", "gptq", "mxfp4",
                                     "awq", "auto-round", "intel/auto-round", "bitsandbytes"});
  if (method == "bitsandbytes") return Schemes(1);  // its tensors describe themselves
  if (method == "awq") return awq_schemes(*settings);
  if (method.ends_with("auto-round")) return auto_round_schemes(*settings);
  if (method == "compressed-tensors") {
    const Schemes schemes = compressed_tensors_schemes(*settings);
    return schemes.empty() ? Schemes(1) : schemes;
  }
  if (method == "gptq") return gptq_schemes(*settings, config);
  if (method == "mxfp4") return {QuantizationScheme{.kind = SchemeKind::mxfp4, .bits = 4}};
  if (method == "modelopt") return modelopt_schemes(settings->find("quantization").value_or(*settings));
  Schemes schemes = fp8_schemes(*settings, config);
  schemes.front().scales_expert_columns = method == "fbgemm_fp8";
  return schemes;
}

}  // namespace togguf
