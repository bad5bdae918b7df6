#include "quant/recipe/tensor_roles.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <utility>

namespace togguf::quant {
namespace {

constexpr std::pair<std::string_view, Role> kRoleOfNamePart[] = {
    {"attn_qkv.weight", Role::value},
    {"attn_kv_b.weight", Role::value},
    {"attn_v.weight", Role::value},
    {"attn_k.weight", Role::key},
    {"attn_q.weight", Role::query},
    {"attn_output.weight", Role::attention_output},
    {"ffn_up", Role::up},
    {"ffn_gate", Role::gate},
    {"ffn_down", Role::down},
};

// clang-format off
constexpr std::string_view kRouterEndings[] = {"ffn_gate_inp.weight", "ffn_gate_inp_shexp.weight"};

// Matrices that are F32 in every file.
constexpr std::string_view kF32Endings[] = {
    "_norm.weight", "position_embd.weight", "token_types.weight",
    "ssm_conv1d.weight", "ssm_conv1d_q.weight", "ssm_conv1d_k.weight", "ssm_conv1d_v.weight", "shortconv.conv.weight",
    "altup_correct_coef.weight", "altup_predict_coef.weight",
    "hc_attn_fn.weight", "hc_ffn_fn.weight", "output_hc_fn.weight", "compressor_ape.weight", "indexer.proj.weight",
    // Inkling 2's taps, scales and queries, which its graph uses as plain numbers
    "attn_k_conv.weight", "attn_v_conv.weight", "_post_conv.weight", "_clip.weight", "_res_query.weight",
    "attn_rel_bias.weight"};

// A projector's convolutions, for which ggml has no BF16 kernel.
constexpr std::string_view kConvolutionParts[] = {".patch_embd.weight", ".patch_merger.weight"};

constexpr std::string_view kUnquantizedParts[] = {
    "_norm.weight", "ffn_gate_inp.weight", "attn_rel_b.weight",
    "ssm_conv1d", "shortconv.conv.weight",
    // DeepSeek V4's routing table and Engram gate, and MiniMax M3's indexer
    "ffn_gate_tid2eid.weight", "engram_gate.weight", "indexer.k_proj.weight", "indexer.q_proj.weight",
    // Gemma 3n
    "altup", "laurel", "per_layer_model_proj",
    // projectors
    ".position_embd", ".rel_pos", ".patch_embd", ".patch_merger", "sam.pos_embd", "sam.neck.", "sam.net_",
    "conv2d_spatial.weight", "conv_dw", "a.rvq.codebook", "mm.a.code_embd",
    // RWKV, which can only arrive in a GGUF file
    "time_mix_first.", "time_mix_lerp_fused.", "time_mix_decay_w1.", "time_mix_decay_w2.",
    "time_mix_w0.", "time_mix_w1.", "time_mix_w2.", "time_mix_v0.", "time_mix_v1.", "time_mix_v2.",
    "time_mix_a0.", "time_mix_a1.", "time_mix_a2.", "time_mix_g1.", "time_mix_g2."};

// An audio projector's convolutions and code books.
constexpr std::string_view kUnquantizedPrefixes[] = {"a.conv1d.", "a.gen.wav.quant."};
// clang-format on

bool ends_with_any(std::string_view name, std::span<const std::string_view> endings) {
  return std::ranges::any_of(endings, [&](std::string_view ending) { return name.ends_with(ending); });
}

bool starts_with_any(std::string_view name, std::span<const std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

bool is_lora_factor(std::string_view name) { return name.ends_with(".lora_a") || name.ends_with(".lora_b"); }

bool router_is_f32(std::string_view name, const ModelFacts& model) {
  if (!model.exceptions.narrow_prediction_routers) return true;
  const Metadata& metadata = model.metadata;
  const uint64_t next_token_layers = hyperparameter(metadata, "nextn_predict_layers").value_or(0);
  return layer_of(name).value_or(0) + next_token_layers < hyperparameter(metadata, "block_count").value_or(1);
}

}  // namespace

bool contains_any(std::string_view name, std::span<const std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return name.find(part) != name.npos; });
}

Role role_of(std::string_view name) {
  if (name == "output.weight") return Role::output;
  if (name == "token_embd.weight" || name == "per_layer_token_embd.weight") return Role::embedding;
  for (const auto& [part, role] : kRoleOfNamePart) {
    if (name.find(part) != name.npos) return role;
  }
  return Role::other;
}

std::optional<LayerName> split_layer_name(std::string_view name) {
  constexpr std::string_view kPrefix = "blk.";
  if (!name.starts_with(kPrefix)) return std::nullopt;
  uint32_t layer = 0;
  const char* const end = name.data() + name.size();
  const auto parsed = std::from_chars(name.data() + kPrefix.size(), end, layer);
  if (parsed.ec != std::errc{}) return std::nullopt;
  return LayerName{layer, {parsed.ptr, end}};
}

std::optional<uint32_t> layer_of(std::string_view name) {
  const auto parts = split_layer_name(name);
  return parts ? std::optional(parts->layer) : std::nullopt;
}

std::optional<std::string> name_after_pruning(std::string_view name, std::span<const uint32_t> pruned) {
  const auto parts = split_layer_name(name);
  if (!parts) return std::string(name);
  if (std::ranges::count(pruned, parts->layer) > 0) return std::nullopt;
  const auto gone_before = std::ranges::count_if(pruned, [&](uint32_t other) { return other < parts->layer; });
  return fmt::format("blk.{}{}", parts->layer - gone_before, parts->ending);
}

bool comes_before(std::string_view first, std::string_view second) {
  return std::pair(layer_of(first), first) < std::pair(layer_of(second), second);
}

bool is_stack(const Shape& shape) { return shape.size() >= 3 && shape[shape.size() - 3] > 1; }

uint64_t matrix_count(const Shape& shape) {
  return shape.size() < 3 ? 1 : element_count(Shape(shape.begin(), shape.end() - 2));
}

std::optional<uint32_t> hyperparameter(const Metadata& metadata, std::string_view key) {
  const auto value = metadata.number(fmt::format("{}.{}", metadata.architecture(), key));
  if (value && *value >= 0 && *value <= std::numeric_limits<uint32_t>::max()) return static_cast<uint32_t>(*value);
  return std::nullopt;
}

TensorType float_type_of(const TensorFacts& tensor, TensorType precision, const ModelFacts& model) {
  const std::string_view name = tensor.name;
  if (tensor.shape.size() < 2 || ends_with_any(name, kF32Endings)) return TensorType::F32;
  if (ends_with_any(name, kRouterEndings) && router_is_f32(name, model)) return TensorType::F32;
  if (contains_any(name, kConvolutionParts)) return precision == TensorType::F16 ? precision : TensorType::F32;
  return name.ends_with(".weight") || is_lora_factor(name) ? precision : TensorType::F32;
}

bool is_float(TensorType type) {
  return type == TensorType::F32 || type == TensorType::F16 || type == TensorType::BF16;
}

bool is_weight_matrix(const TensorFacts& tensor) {
  const std::string_view name = tensor.name;
  if (tensor.fixed_type) return false;
  // ggml does not count outer axes of size 1, so a single row is no matrix.
  if (element_count(tensor.shape) <= row_length(tensor.shape)) return false;
  if (name == "position_embd.weight" || name == "token_types.weight") return false;
  return (name.ends_with("weight") || is_lora_factor(name)) && !contains_any(name, kUnquantizedParts) &&
         !starts_with_any(name, kUnquantizedPrefixes);
}

bool is_quantizable(const TensorFacts& tensor, const ModelFacts& model) {
  const TensorType stored = tensor.native_type.value_or(TensorType::F32);
  if (model.from_gguf && (is_lora_factor(tensor.name) || !(is_float(stored) || is_quantized(stored)))) return false;
  return is_weight_matrix(tensor) && !contains_any(tensor.name, model.exceptions.unquantized_parts) &&
         !starts_with_any(tensor.name, model.exceptions.unquantized_prefixes);
}

}  // namespace togguf::quant
