#include "evaluate/calibrate/statistics_plan.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "io/gguf/gguf.h"
#include "quant/importance/moments_layout.h"
#include "quant/recipe/tensor_roles.h"

namespace togguf::evaluate {
namespace {

// No type that gains from second moments has smaller blocks.
constexpr uint64_t kSmallestBlock = 32;

struct TensorUse {
  const ModelTensorFacts* tensor = nullptr;
  runtime::Product product;
  std::set<uint64_t> inputs;  // several if a model repeats its layers
};

std::vector<TensorUse> uses_of(const std::vector<NamedProduct>& products,
                               const std::vector<ModelTensorFacts>& tensors) {
  std::map<std::string_view, const ModelTensorFacts*> by_name;
  for (const ModelTensorFacts& tensor : tensors) by_name[tensor.name] = &tensor;
  std::vector<TensorUse> uses;
  std::map<std::string_view, size_t> places;
  for (const auto& [name, product] : products) {
    const auto found = by_name.find(name);
    if (found == by_name.end()) continue;
    const Shape& shape = found->second->shape;
    if (product.columns != row_length(shape) || product.matrices != quant::matrix_count(shape)) continue;
    const auto [place, is_new] = places.emplace(name, uses.size());
    if (is_new) uses.push_back({found->second, product, {}});
    uses[place->second].inputs.insert(product.input);
  }
  return uses;
}

uint64_t correlation_bytes(const PlannedInput& input, uint32_t span) {
  return 2 * quant::correlation_count(input.columns, span);
}

// Tensors of one shape get their own moments all together or not at all, the cheapest first.
void keep_each_matrix(StatisticsPlan& plan, const std::vector<size_t>& candidates, uint64_t max_size) {
  constexpr uint64_t kHeaderShare = 512;  // generous, for a tensor's entries and their padding
  uint64_t size = 4096;
  for (const PlannedInput& input : plan.inputs) {
    size += input.tensors.size() * (kHeaderShare + input.matrices * (input.columns + 1) * sizeof(float));
    size += input.sum_count() * correlation_bytes(input, plan.span);
  }
  std::map<uint64_t, std::vector<size_t>> by_cost;
  for (const size_t index : candidates) {
    by_cost[plan.inputs[index].matrices * correlation_bytes(plan.inputs[index], plan.span)].push_back(index);
  }
  for (const auto& [cost, indices] : by_cost) {
    if (size + cost * indices.size() > max_size) continue;
    size += cost * indices.size();
    for (const size_t index : indices) plan.inputs[index].moments = Moments::each;
  }
}

// Tensors with the same label read the same input.
std::string input_label(const std::string& name) {
  static const std::map<std::string_view, std::string_view> kLabels = {
      {".attn_q.weight", "attention"},     {".attn_k.weight", "attention"},        {".attn_v.weight", "attention"},
      {".attn_q_a.weight", "attention"},   {".attn_kv_a_mqa.weight", "attention"}, {".attn_qkv.weight", "attention"},
      {".attn_gate.weight", "attention"},  {".ffn_gate.weight", "dense"},          {".ffn_up.weight", "dense"},
      {".ffn_gate_shexp.weight", "dense"}, {".ffn_up_shexp.weight", "dense"},      {".ffn_gate_exps.weight", "routed"},
      {".ffn_up_exps.weight", "routed"}};
  const auto parts = quant::split_layer_name(name);
  if (!parts || !kLabels.contains(parts->ending)) return name;
  return fmt::format("{} {}", parts->layer, kLabels.at(parts->ending));
}

bool is_lookup_table(std::string_view name) {
  return name.find("embd") != name.npos || name.find("embed") != name.npos;
}

}  // namespace

StatisticsPlan plan_statistics(const std::vector<NamedProduct>& products, const std::vector<ModelTensorFacts>& tensors,
                               const StatisticsLimits& limits) {
  StatisticsPlan plan = {.span = limits.span};
  std::map<std::tuple<std::set<uint64_t>, uint64_t, uint64_t, bool>, size_t> places;
  std::vector<size_t> candidates;
  for (const auto& [tensor, product, inputs] : uses_of(products, tensors)) {
    const bool wants_moments = !limits.diagonal_only && tensor->is_weight_matrix &&
                               product.columns % kSmallestBlock == 0 &&
                               tensor->name.size() + quant::kExpertCorrelationsSuffix.size() <= io::kGgmlNameBytes;
    const auto [place, is_new] =
        places.emplace(std::tuple(inputs, product.columns, product.matrices, wants_moments), plan.inputs.size());
    if (is_new) {
      plan.inputs.push_back({.columns = product.columns,
                             .matrices = product.matrices,
                             .routed = product.routed != 0,
                             .moments = wants_moments ? Moments::pooled : Moments::none});
      // The pooled moments count as twice the width in tokens, so with fewer than this a matrix's own change little.
      const bool sees_enough =
          !limits.tokens || *limits.tokens * product.matrices_per_token >= product.matrices * product.columns / 2;
      if (wants_moments && product.matrices > 1 && sees_enough) candidates.push_back(place->second);
    }
    plan.inputs[place->second].tensors.push_back(tensor->name);
  }
  keep_each_matrix(plan, candidates, limits.max_size);
  return plan;
}

Rehearsal expected_rehearsal(const Metadata& metadata, const std::vector<ModelTensorFacts>& tensors,
                             uint64_t chunk_tokens) {
  const bool is_tied = std::ranges::count(tensors, "output.weight", &ModelTensorFacts::name) == 0;
  const uint64_t experts_used = quant::hyperparameter(metadata, "expert_used_count").value_or(1);
  Rehearsal rehearsal;
  std::map<std::string, uint64_t> inputs;
  uint64_t vocabulary = 0;
  uint64_t widest = 0;  // the floats that one token has in a product
  uint64_t cached = 0;  // and in the cache of keys and values
  for (const auto& [name, shape, is_weight_matrix] : tensors) {
    const bool is_output = name == (is_tied ? "token_embd.weight" : "output.weight");
    const bool is_multiplied =
        is_weight_matrix ? is_output || !is_lookup_table(name) : name.ends_with("ffn_gate_inp.weight");
    if (!is_multiplied) continue;
    const bool routed = name.find("_exps.") != name.npos;
    const uint64_t matrices = quant::matrix_count(shape);
    const uint64_t met = routed ? experts_used : matrices;
    const bool reads_one_row = routed && quant::role_of(name) != quant::Role::down;
    const uint64_t input = inputs.emplace(input_label(name), inputs.size()).first->second;
    rehearsal.products.push_back({name,
                                  {.columns = row_length(shape),
                                   .matrices = matrices,
                                   .routed = routed ? 1U : 0U,
                                   .matrices_per_token = met,
                                   .rows_per_token = reads_one_row ? 1 : met,
                                   .input = input}});
    if (is_output) vocabulary = matrix_rows(shape);
    if (!is_output && !name.ends_with("head_head.weight")) {
      widest = std::max(widest, met * (matrix_rows(shape) + row_length(shape)));
    }
    if (name.find(".attn_k.") != name.npos || name.find(".attn_kv_a") != name.npos) cached += matrix_rows(shape);
  }
  // llama.cpp holds the logits twice, and about three products' floats at a time.
  constexpr uint64_t kProgramBytes = 128 << 20;
  rehearsal.memory = {chunk_tokens * sizeof(float) * (vocabulary + std::max(vocabulary, 3 * widest) + cached),
                      kProgramBytes};
  return rehearsal;
}

std::vector<std::string> unplanned_tensors(const StatisticsPlan& plan, const std::vector<ModelTensorFacts>& tensors) {
  std::set<std::string> planned;
  for (const PlannedInput& input : plan.inputs) planned.insert(input.tensors.begin(), input.tensors.end());
  std::vector<std::string> names;
  for (const ModelTensorFacts& tensor : tensors) {
    if (tensor.is_weight_matrix && !is_lookup_table(tensor.name) && !planned.contains(tensor.name))
      names.push_back(tensor.name);
  }
  return names;
}

}  // namespace togguf::evaluate
