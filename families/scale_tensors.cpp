#include "families/scale_tensors.h"

#include <algorithm>
#include <optional>

#include "families/architecture.h"
#include "quant/recipe/tensor_roles.h"

namespace togguf::families {
namespace {

// llama.cpp refuses a file that has a scale for any other tensor of a layer.
constexpr std::string_view kScaledMatrices[] = {"attn_q",    "attn_k",         "attn_v",       "attn_qkv",
                                                "attn_gate", "attn_output",    "ffn_gate",     "ffn_up",
                                                "ffn_down",  "ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp",
                                                "ssm_in",    "ssm_out",        "ssm_alpha",    "ssm_beta"};
constexpr std::string_view kScaledStacks[] = {"ffn_gate_exps", "ffn_up_exps", "ffn_gate_up_exps", "ffn_down_exps"};

constexpr std::string_view kWeightEnding = ".weight";

bool is_prediction_layer(const Metadata& metadata, uint32_t layer) {
  return uint64_t{layer} + quant::hyperparameter(metadata, "nextn_predict_layers").value_or(0) >=
         quant::hyperparameter(metadata, "block_count").value_or(0);
}

}  // namespace

std::string scale_name(std::string_view weight_name) {
  if (!weight_name.ends_with(kWeightEnding)) return "";
  return std::string(weight_name.substr(0, weight_name.size() - kWeightEnding.size())) + ".scale";
}

bool has_kept_scales(std::span<const io::GgufTensor> tensors) {
  const bool has_nvfp4 = std::ranges::count(tensors, TensorType::NVFP4, &io::GgufTensor::type) > 0;
  return std::ranges::any_of(tensors, [&](const io::GgufTensor& tensor) {
    const std::string_view name = tensor.name;
    const bool is_gemmas_own = name.ends_with("ffn_gate_inp.scale") || name.ends_with("ffn_down_exps.scale");
    return name.ends_with(".scale") && (has_nvfp4 || !is_gemmas_own);
  });
}

bool takes_scale(const Model& model, const ModelTensor& tensor) {
  const Architecture& architecture = architecture_of(model.metadata);
  if (architecture.name.empty() || !architecture.has_logits || !tensor.name.ends_with(kWeightEnding)) return false;
  const std::string_view stem = std::string_view(tensor.name).substr(0, tensor.name.size() - kWeightEnding.size());
  const std::optional<quant::LayerName> in_layer = quant::split_layer_name(stem);
  const std::string_view role = in_layer ? in_layer->ending.substr(1) : stem;
  const auto is_among = [&](const auto& roles) { return std::ranges::count(roles, role) > 0; };
  if (is_among(architecture.ignores_scales)) return false;
  // One function of llama.cpp's applies both adapters and scales, and a graph that multiplies without it gets neither.
  // Until a graph has been read for that, only the feed-forward blocks, which all graphs share, are trusted.
  const std::string name = std::string(role) + std::string(kWeightEnding);
  const auto begins_name = [&](std::string_view start) { return name.starts_with(start); };
  if (architecture.lora ? std::ranges::any_of(architecture.lora->out_of_reach, begins_name)
                        : !role.starts_with("ffn_")) {
    return false;
  }
  if (!in_layer) return role == "output";
  // A run that does not draft skips their weights, and would then find the scales left over.
  if (is_prediction_layer(model.metadata, in_layer->layer)) return false;
  if (tensor.view.shape().size() == 3) return is_among(kScaledStacks);
  // The dense feed-forward graph would scale the bias too.
  const std::string bias = std::string(stem) + ".bias";
  const bool scales_bias = role.starts_with("ffn_") && std::ranges::count(model.tensors, bias, &ModelTensor::name) > 0;
  return tensor.view.shape().size() == 2 && is_among(kScaledMatrices) && !scales_bias;
}

}  // namespace togguf::families
