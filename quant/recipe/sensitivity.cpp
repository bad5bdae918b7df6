#include "quant/recipe/sensitivity.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "quant/codec.h"
#include "quant/recipe/mixes.h"
#include "quant/recipe/tensor_roles.h"

namespace togguf::quant {
namespace {

// A layer's matrices against each other; the first part that a name contains decides. A stack of routed experts
// counts as one dense matrix, since a token meets only a few of them: for its size, it matters far less.
// clang-format off
constexpr std::pair<std::string_view, double> kSensitivityOfNamePart[] = {
    {"attn_qkv", 3},  {"attn_kv", 3},  {"attn_q", 0.5},  {"attn_k", 0.6},  {"attn_v", 2},  {"attn_output", 1.2},
    {"ffn_gate_up", 2.5},  {"ffn_gate", 1},  {"ffn_up", 1.5},  {"ffn_down", 1.8},
    {"token_embd", 3},
};
// clang-format on
constexpr double kOtherSensitivity = 1.5;
// What a matrix of sensitivity 1 in every layer adds up to.
constexpr double kSensitivityOfAllLayers = 1.2;

double sensitivity_of_name(std::string_view name) {
  for (const auto& [part, sensitivity] : kSensitivityOfNamePart) {
    if (name.find(part) != name.npos) return sensitivity;
  }
  return kOtherSensitivity;
}

// The first layers set up the residual stream, and nothing averages out the last ones' errors.
double sensitivity_of_depth(uint32_t layer, uint32_t layers) {
  if (layer >= layers) return 0.25;  // a next-token layer only drafts
  const double from_start = 1 + layer;
  const double from_end = layers - layer;
  return 1 + 1 / from_start + 1 / from_end;
}

// The importance of the greatest column but for a few.
float usual_limit(std::span<const float> importance) {
  constexpr size_t kForemost = 8;
  std::vector<float> sorted(importance.begin(), importance.end());
  const auto limit = sorted.begin() + static_cast<ptrdiff_t>(std::min(kForemost, sorted.size() - 1));
  std::ranges::nth_element(sorted, limit, std::greater());
  return *limit;
}

}  // namespace

void TrialError::add(const TrialError& other) {
  all_tokens = {all_tokens.error + other.all_tokens.error, all_tokens.weights + other.all_tokens.weights};
  most_tokens = {most_tokens.error + other.most_tokens.error, most_tokens.weights + other.most_tokens.weights};
}

double TrialError::relative() const {
  const auto ratio = [](const SquaredSums& sums) { return sums.weights > 0 ? sums.error / sums.weights : 0; };
  return std::max(ratio(all_tokens), ratio(most_tokens));
}

bool has_massive_activations(std::span<const float> importance) {
  constexpr double kMostOfTheRest = 0.08;
  const float limit = usual_limit(importance);
  double all = 0;
  double rest = 0;
  for (const float column : importance) {
    all += column;
    rest += std::min(column, limit);
  }
  return limit > 0 && rest < kMostOfTheRest * all;
}

// Measured on Granite 3.1 1B-A400M. The more a matrix's inputs go together, the more feedback gains.
double share_left_by_feedback(std::string_view name) {
  if (name.find("_exps") == name.npos) return 0.6;
  return name.find("ffn_down") == name.npos ? 0.78 : 0.95;
}

TrialError trial_error(TensorType type, std::span<const float> rows, size_t length,
                       std::span<const float> column_weights, bool from_imatrix) {
  std::vector<std::byte> blocks(byte_size(type, rows.size()));
  std::vector<float> restored(rows.size());
  quantize(type, {rows.data(), rows.size() / length, length, from_imatrix ? column_weights.data() : nullptr},
           blocks.data());
  dequantize(type, blocks.data(), rows.size(), restored.data());

  // Summed in order rather than in lanes, so that the nodes of a cluster find the same recipe.
  const double limit = column_weights.empty() ? 1 : usual_limit(column_weights);
  TrialError sums;
  for (size_t first = 0; first < rows.size(); first += length) {
    for (size_t column = 0; column < length; ++column) {
      const double importance = column_weights.empty() ? 1 : column_weights[column];
      const double weight = rows[first + column];
      const double error = weight - restored[first + column];
      const double usual = std::min(importance, limit);
      sums.add({{importance * error * error, importance * weight * weight},
                {usual * error * error, usual * weight * weight}});
    }
  }
  return sums;
}

bool makes_logits(const TensorFacts& tensor, const ModelFacts& model) {
  return tensor.name == "output.weight" || (tensor.name == "token_embd.weight" && has_tied_embedding(model));
}

std::vector<float> importance_after_norm(std::span<const float> gains) {
  double total = 0;
  for (const double gain : gains) total += gain * gain;
  std::vector<float> importance;
  if (!(total > 0 && total <= double{kLargestWeight} * kLargestWeight)) return importance;
  // A gain scales its column, and a column tends to be large already in proportion to its gain.
  const double mean = total / static_cast<double>(gains.size());
  for (const double gain : gains) importance.push_back(static_cast<float>(gain * gain * (gain * gain / mean)));
  return importance;
}

std::vector<double> sensitivities(const ModelFacts& model, double logit_variance) {
  const uint32_t all_layers = std::max(1U, hyperparameter(model.metadata, "block_count").value_or(1));
  const uint32_t layers =
      all_layers - std::min(all_layers - 1, hyperparameter(model.metadata, "nextn_predict_layers").value_or(0));
  // Some families multiply by it and others divide, always to make the logits smaller.
  const double stated_scale = model.metadata.number(model.metadata.architecture() + ".logit_scale").value_or(1);
  const double scale = stated_scale > 0 ? std::min(stated_scale, 1 / stated_scale) : 1;
  std::vector<double> result;
  for (const TensorFacts& tensor : model.tensors) {
    if (makes_logits(tensor, model)) {
      // Independent noise in the logits adds half its variance.
      result.push_back(std::clamp(logit_variance * scale * scale / 2, 2.0, 2000.0));
    } else {
      result.push_back(sensitivity_of_name(tensor.name) *
                       sensitivity_of_depth(layer_of(tensor.name).value_or(0), layers) * kSensitivityOfAllLayers /
                       layers);
    }
  }
  return result;
}

}  // namespace togguf::quant
