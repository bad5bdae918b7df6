#include "families/quantization_scheme.h"

#include <algorithm>
#include <string>
#include <vector>

#include "io/text.h"

namespace togguf::families {
namespace {

using SchemeKind = QuantizationScheme::Kind;

InputError unsupported_scheme(const io::Json& value, std::string_view known) {
  return value.error(fmt::format(
      "is {}, which togguf cannot decode (it knows {}); convert the unquantized model instead", value.dump(), known));
}

// The text in lower case, if it is one of `known`.
std::string known_variant(const io::Json& value, const std::vector<std::string>& known) {
  std::string text = lower_case(value.as<std::string_view>());
  if (std::ranges::find(known, text) == known.end()) throw unsupported_scheme(value, join(known));
  return text;
}

uint32_t code_bits(const io::Json& value) {
  const auto bits = value.as<double>();
  if (bits != 2 && bits != 4 && bits != 8) throw unsupported_scheme(value, "2, 4, 8");
  return static_cast<uint32_t>(bits);
}

QuantizationScheme::Block scale_block(const io::Json& value) {
  const auto sizes = value.as<std::vector<uint32_t>>();
  if (sizes.size() != 2 || sizes[0] == 0 || sizes[1] == 0) throw value.error("must be two positive numbers");
  return {sizes[0], sizes[1]};
}

// -1 stands for whole rows.
std::optional<QuantizationScheme::Block> scale_group(const io::Json& value) {
  const auto size = value.as<int32_t>();
  if (size == -1) return std::nullopt;
  if (size <= 0) throw value.error("must be positive or -1");
  return QuantizationScheme::Block{1, static_cast<uint32_t>(size)};
}

QuantizationScheme gptq_scheme(const io::Json& settings, const io::Json& config) {
  QuantizationScheme scheme{
      .kind = SchemeKind::gptq,
      .bits = code_bits(settings.at("bits")),
      .block = scale_group(settings.at("group_size")),
      .zero_point_bias = 1,
      .reorders_groups = settings.get("desc_act", false),
      .drops_zero_biases = !config.get("attention_bias", false) && !config.get("mlp_bias", false)};
  if (const auto format = settings.find({"checkpoint_format", "format"})) {
    if (known_variant(*format, {"gptq", "gptq_v2"}) == "gptq_v2") scheme.zero_point_bias = 0;
  }
  if (settings.get("is_marlin_format", false)) throw unsupported_scheme(settings.at("is_marlin_format"), "false");
  return scheme;
}

QuantizationScheme compressed_group_scheme(const io::Json& weights, bool packed) {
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
  const io::Json strategy = weights.at("strategy");
  const std::string name = packed ? known_variant(strategy, {"group", "channel"})
                                  : known_variant(strategy, {"group", "channel", "block", "tensor"});
  if (name == "group") scheme.block = scale_group(weights.at("group_size"));
  if (name == "block") scheme.block = scale_block(weights.at("block_structure"));
  if (const auto order = weights.find("actorder")) {
    scheme.reorders_groups = order->is_bool() ? order->as<bool>() : order->as<std::string_view>() == "group";
  }
  return scheme;
}

QuantizationScheme compressed_tensors_scheme(const io::Json& settings) {
  if (const auto sparsity = settings.find("sparsity_config"); sparsity && sparsity->has("format")) {
    known_variant(sparsity->at("format"), {"dense"});
  }
  // Rotated weights decode to numbers that only a runtime which rotates back can use.
  if (const auto transforms = settings.find("transform_config"); transforms && transforms->size() > 0) {
    throw transforms->error("describes rotated weights, which llama.cpp cannot run; convert the unquantized model");
  }
  const std::string format = known_variant(
      settings.at("format"), {"pack-quantized", "float-quantized", "int-quantized", "naive-quantized", "dense"});
  if (format == "dense") return {};

  std::optional<io::Json> weights;
  for (const auto& member : settings.at("config_groups").members()) {
    const std::optional<io::Json> other = member.second.find("weights");
    if (!other) continue;
    if (weights && weights->dump() != other->dump()) {
      throw other->error("differs from another group's; togguf decodes one compressed-tensors scheme in a checkpoint");
    }
    weights = other;
  }
  return weights ? compressed_group_scheme(*weights, format == "pack-quantized") : QuantizationScheme{};
}

}  // namespace

QuantizationScheme read_quantization_scheme(const io::Json& config) {
  const std::initializer_list<std::string_view> keys = {"quantization_config", "compression_config"};
  std::optional<io::Json> settings = config.find(keys);
  if (!settings && config.has("text_config")) settings = config.at("text_config").find(keys);

  if (!settings || !settings->has("quant_method")) {
    if (const auto mlx = config.find("quantization"); mlx && mlx->is_object() && mlx->has("group_size")) {
      throw mlx->error("describes MLX weights, which togguf cannot decode; convert the unquantized model instead");
    }
    if (!settings || settings->size() == 0) return {};
  }

  const std::string method = known_variant(settings->at("quant_method"),
                                           {"fp8", "fbgemm_fp8", "modelopt", "compressed-tensors", "gptq", "mxfp4"});
  if (method == "compressed-tensors") return compressed_tensors_scheme(*settings);
  if (method == "gptq") return gptq_scheme(*settings, config);
  if (method == "mxfp4") return {.kind = SchemeKind::mxfp4, .bits = 4};
  if (method == "modelopt") known_variant(settings->at("quant_algo"), {"fp8"});

  QuantizationScheme scheme{.scales_expert_columns = method == "fbgemm_fp8"};
  if (const auto block = settings->find("weight_block_size")) scheme.block = scale_block(*block);
  return scheme;
}

}  // namespace togguf::families
