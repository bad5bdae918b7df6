#include "quant/recipe/mixes.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "quant/recipe/tensor_roles.h"

namespace togguf::quant {
namespace {

// What a rule may ask of the model and the tensor.
enum Trait : uint32_t {
  kAlways = 0,
  kImatrix = 1 << 0,
  kNoImatrix = 1 << 1,
  kFalcon = 1 << 2,
  k70B = 1 << 3,
  kGrouped = 1 << 4,  // four or more query heads share a value head
  kEightExperts = 1 << 5,
  kFourOrMoreExperts = 1 << 6,
  kRagged = 1 << 7,   // the rows do not fit the mix's base type
  kExperts = 1 << 8,  // a stack of routed experts
  // The tensor's depth in the model.
  kFirstSixteenth = 1 << 9,
  kFirstEighth = 1 << 10,
  kMiddle = 1 << 11,    // neither the first nor the last eighth
  kFavoured = 1 << 12,  // the first and last eighth, and every third between
  // The tensor's rank among those of its role, of which a layer may have none or several.
  kFirstTwo = 1 << 13,
  kFirstFour = 1 << 14,
  kEarlyRank = 1 << 15,  // below an eighth of the layer count
  kDelicate = 1 << 16,   // among the architecture's q8_0_parts
};

// "IQ2*" stands for every name that starts so.
using MixNames = std::array<std::string_view, 6>;
constexpr MixNames kEveryMix = {"*"};

struct MixRule {
  std::optional<Role> role;
  uint32_t traits;  // all must hold
  std::optional<TensorType> type;
  MixNames mixes;
};

constexpr std::string_view kExpertParts[] = {"_exps.", "_chexps."};

constexpr std::optional<Role> kAnyRole;
constexpr std::optional<TensorType> kBaseType;

// clang-format off
namespace table {

using enum TensorType;
using enum Role;

// Of the mixes with one base type, the usual one comes first.
constexpr Mix kMixes[] = {
    {"F32", 0, F32},            {"F16", 1, F16},          {"BF16", 32, BF16},
    {"Q8_0", 7, Q8_0},          {"Q6_K", 18, Q6_K},
    {"Q5_K_M", 17, Q5_K},       {"Q5_K_S", 16, Q5_K},     {"Q5_1", 9, Q5_1},        {"Q5_0", 8, Q5_0},
    {"Q4_K_M", 15, Q4_K},       {"Q4_K_S", 14, Q4_K},     {"Q4_1", 3, Q4_1},        {"Q4_0", 2, Q4_0},
    {"IQ4_NL", 25, IQ4_NL},     {"IQ4_XS", 30, IQ4_XS},   {"MXFP4_MOE", 38, MXFP4},
    {"Q3_K_M", 12, Q3_K},       {"Q3_K_L", 13, Q3_K},     {"Q3_K_S", 11, Q3_K},
    {"IQ3_M", 27, IQ3_S},       {"IQ3_S", 26, IQ3_S},     {"IQ3_XS", 22, IQ3_S},    {"IQ3_XXS", 23, IQ3_XXS},
    {"Q2_K", 10, Q2_K},         {"Q2_K_S", 21, Q2_K},
    {"IQ2_M", 29, IQ2_S},       {"IQ2_S", 28, IQ2_XS},    {"IQ2_XS", 20, IQ2_XS},   {"IQ2_XXS", 19, IQ2_XXS},
    {"IQ1_M", 31, IQ1_M},       {"IQ1_S", 24, IQ1_S},     {"TQ2_0", 37, TQ2_0},     {"TQ1_0", 36, TQ1_0},
    {"Q2_0", 41, Q2_0},         {"Q1_0", 40, Q1_0},       {"NVFP4", 39, NVFP4},     {"F8_E4M3", 42, F8_E4M3},
};

// The first rule that applies decides. The results equal llama-quantize's.
constexpr MixRule kRules[] = {
    {kAnyRole,          kAlways,                    kBaseType,  {"F32", "F16", "BF16", "Q8_0"}},
    {kAnyRole,          kDelicate,                  Q8_0,       kEveryMix},
    {kAnyRole,          kExperts,                   MXFP4,      {"MXFP4_MOE"}},
    {kAnyRole,          kAlways,                    Q8_0,       {"MXFP4_MOE"}},

    // llama-quantize has neither of these two mixes.
    {output,            kAlways,                    Q8_0,       {"NVFP4", "F8_E4M3"}},
    {embedding,         kAlways,                    Q8_0,       {"NVFP4", "F8_E4M3"}},
    {kAnyRole,          kAlways,                    kBaseType,  {"NVFP4", "F8_E4M3"}},

    {output,            kFalcon,                    Q8_0,       kEveryMix},
    {output,            kRagged,                    Q8_0,       kEveryMix},
    {output,            kAlways,                    Q5_K,       {"IQ1*", "IQ2*", "IQ3_XXS"}},
    {output,            kAlways,                    Q6_K,       kEveryMix},

    {embedding,         kAlways,                    IQ3_S,      {"IQ2_S", "IQ2_M", "IQ3_XXS"}},
    {embedding,         kAlways,                    Q2_K,       {"IQ1*", "IQ2*"}},
    {embedding,         kAlways,                    Q4_K,       {"TQ*", "Q2_0"}},

    {query,             kAlways,                    IQ3_XXS,    {"IQ3_XS"}},
    {query,             kAlways,                    IQ2_S,      {"IQ3_XXS"}},

    {key,               kEightExperts,              Q4_K,       {"IQ1*", "IQ2*"}},
    {key,               kEightExperts,              Q8_0,       kEveryMix},
    {key,               kAlways,                    IQ3_XXS,    {"IQ3_XS"}},
    {key,               kAlways,                    IQ2_S,      {"IQ3_XXS"}},

    {value,             kGrouped,                   Q4_K,       {"IQ1*", "IQ2*"}},
    {value,             kFourOrMoreExperts,         Q4_K,       {"IQ1*", "IQ2*"}},
    {value,             kAlways,                    IQ3_S,      {"IQ2_S", "IQ2_M"}},
    {value,             kAlways,                    Q2_K,       {"IQ1*", "IQ2*"}},
    {value,             kEightExperts,              Q8_0,       kEveryMix},
    {value,             kFavoured,                  Q6_K,       {"Q4_K_M", "Q5_K_M"}},
    {value,             k70B,                       Q5_K,       {"Q2_K", "Q3_K*", "Q4_K*", "IQ3_M"}},
    {value,             k70B | kGrouped,            Q5_K,       {"Q2_K_S", "IQ3*"}},
    {value,             kGrouped,                   Q5_K,       {"IQ4*"}},
    {value,             kGrouped,                   Q4_K,       {"Q2_K*", "IQ3*"}},
    {value,             kFirstFour,                 Q5_K,       {"Q4_K_S"}},
    {value,             kFirstTwo,                  Q5_K,       {"Q3_K_M"}},
    {value,             kAlways,                    Q5_K,       {"Q3_K_L"}},
    {value,             kAlways,                    Q4_K,       {"Q3_K_M", "IQ3_M"}},
    {value,             kAlways,                    Q3_K,       {"Q2_K"}},
    {value,             kNoImatrix,                 IQ3_S,      {"IQ3_XXS"}},

    {attention_output,  kEightExperts,              Q5_K,       {"IQ1*", "IQ2*"}},
    {attention_output,  kAlways,                    IQ2_XXS,    {"IQ1*"}},
    {attention_output,  kAlways,                    IQ3_S,      {"IQ2_S", "IQ2_M"}},
    {attention_output,  kFalcon,                    Q4_K,       {"Q3_K_L"}},
    {attention_output,  kFalcon,                    kBaseType,  kEveryMix},
    {attention_output,  kEightExperts,              Q5_K,       {"Q2_K", "Q3_K_S", "Q3_K_M", "Q4_K*", "IQ3*", "IQ4*"}},
    {attention_output,  kEightExperts,              kBaseType,  kEveryMix},
    {attention_output,  kAlways,                    Q5_K,       {"Q3_K_L"}},
    {attention_output,  kAlways,                    Q4_K,       {"Q3_K_M", "IQ3_M"}},
    {attention_output,  kAlways,                    Q3_K,       {"Q2_K"}},
    {attention_output,  kAlways,                    IQ3_S,      {"IQ3_XXS"}},

    {gate,              kMiddle,                    IQ3_XXS,    {"IQ3_XS"}},
    {up,                kMiddle,                    IQ3_XXS,    {"IQ3_XS"}},

    {down,              kEarlyRank,                 IQ3_S,      {"IQ2_S", "IQ2_M"}},
    {down,              kEarlyRank,                 Q2_K,       {"IQ1*", "IQ2*"}},
    {down,              kFirstSixteenth,            Q5_K,       {"Q3_K_M"}},
    {down,              kFalcon | kFirstSixteenth,  Q6_K,       {"Q4_K_M"}},
    {down,              kFalcon | kFavoured,        Q5_K,       {"Q4_K_M"}},
    {down,              kFalcon | kFavoured,        Q4_K,       {"Q3_K_M"}},
    {down,              kFalcon,                    Q4_K,       {"Q3_K_L"}},
    {down,              kFalcon,                    kBaseType,  {"Q3_K_M", "Q4_K*"}},
    {down,              kFavoured,                  Q6_K,       {"Q4_K_M", "Q5_K_M"}},
    {down,              kFavoured | kEightExperts,  Q4_K,       {"IQ3_M"}},
    {down,              kFirstEighth,               Q5_K,       {"Q4_K_S"}},
    {down,              kFirstEighth,               Q4_K,       {"Q2_K_S", "IQ3_M"}},
    {down,              kFirstEighth | kImatrix,    Q5_1,       {"Q5_0"}},
    {down,              kFirstEighth | kImatrix,    Q4_1,       {"Q4_0"}},
    {down,              kFirstEighth | kNoImatrix,  Q5_K,       {"IQ4*"}},
    {down,              kFirstEighth | kNoImatrix,  Q4_K,       {"IQ3_XXS"}},
    {down,              kNoImatrix,                 Q3_K,       {"IQ3_XXS"}},
    {down,              kAlways,                    Q5_K,       {"Q3_K_L"}},
    {down,              kAlways,                    Q4_K,       {"Q3_K_M"}},
    {down,              kAlways,                    Q3_K,       {"Q2_K"}},
};

// For rows that are no whole number of blocks. Every other type falls back to F16.
constexpr std::pair<TensorType, TensorType> kStandIns[] = {
    {Q6_K, Q8_0},       {Q5_K, Q5_1},       {Q4_K, Q5_0},
    {Q3_K, Q4_0},       {Q2_K, Q4_0},       {TQ2_0, Q4_0},      {TQ1_0, Q4_0},
    {Q2_0, Q4_0},       {Q1_0, Q4_0},       {NVFP4, Q5_0},
    {IQ4_XS, IQ4_NL},   {IQ3_S, IQ4_NL},    {IQ3_XXS, IQ4_NL},
    {IQ2_S, IQ4_NL},    {IQ2_XS, IQ4_NL},   {IQ2_XXS, IQ4_NL},  {IQ1_M, IQ4_NL},    {IQ1_S, IQ4_NL},
};

constexpr TensorType kNeedImportance[] = {IQ1_S, IQ1_M, IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS};

}  // namespace table
// clang-format on

bool names_mix(const MixNames& patterns, std::string_view name) {
  return std::ranges::any_of(patterns, [name](std::string_view pattern) {
    return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1)) : name == pattern;
  });
}

uint32_t trait_if(bool holds, Trait trait) { return holds ? trait : kAlways; }

bool rows_fit(TensorType type, uint64_t length) { return length % layout_of(type).block_weights == 0; }

uint32_t model_traits(const ModelFacts& model) {
  const MixExceptions& exceptions = model.exceptions;
  const uint32_t layers = hyperparameter(model.metadata, "block_count").value_or(0);
  const uint32_t experts = hyperparameter(model.metadata, "expert_count").value_or(0);
  // Of per-layer head counts only the first matters, even where that layer has no attention.
  const uint32_t heads = hyperparameter(model.metadata, "attention.head_count").value_or(0);
  const uint32_t value_heads = hyperparameter(model.metadata, "attention.head_count_kv").value_or(heads);
  const bool is_70b =
      layers > 0 && layers == exceptions.layers_of_70b && (heads != value_heads || !exceptions.only_grouped_is_70b);
  return (model.has_imatrix ? kImatrix : kNoImatrix) | trait_if(exceptions.falcon_rules, kFalcon) |
         trait_if(is_70b, k70B) | trait_if(value_heads > 0 && heads / value_heads >= 4, kGrouped) |
         trait_if(experts == 8, kEightExperts) | trait_if(experts >= 4, kFourOrMoreExperts);
}

uint32_t depth_traits(uint64_t depth, uint64_t total) {
  const bool middle = depth >= total / 8 && depth < 7 * total / 8;
  return trait_if(depth < total / 16, kFirstSixteenth) | trait_if(depth < total / 8, kFirstEighth) |
         trait_if(middle, kMiddle) | trait_if(!middle || (depth - total / 8) % 3 == 2, kFavoured);
}

uint32_t rank_traits(uint64_t rank, uint64_t layers) {
  return trait_if(rank < 2, kFirstTwo) | trait_if(rank < 4, kFirstFour) | trait_if(rank < layers / 8, kEarlyRank);
}

// How many quantizable tensors of the same role come before each one in a file.
std::vector<uint64_t> ranks_within_roles(const ModelFacts& model) {
  std::vector<size_t> order(model.tensors.size());
  std::iota(order.begin(), order.end(), size_t{0});
  std::ranges::sort(order, comes_before, [&](size_t index) -> std::string_view { return model.tensors[index].name; });

  std::map<Role, uint64_t> seen;
  std::vector<uint64_t> ranks(order.size());
  for (const size_t index : order) {
    const TensorFacts& tensor = model.tensors[index];
    if (is_quantizable(tensor, model)) ranks[index] = seen[role_of(tensor.name)]++;
  }
  return ranks;
}

TensorType first_rule_type(const Mix& mix, Role role, uint32_t traits) {
  for (const MixRule& rule : table::kRules) {
    if (rule.role.value_or(role) == role && (rule.traits & ~traits) == 0 && names_mix(rule.mixes, mix.name)) {
      return rule.type.value_or(mix.base);
    }
  }
  return mix.base;
}

}  // namespace

std::span<const Mix> mixes() { return table::kMixes; }

bool has_tied_embedding(const ModelFacts& model) {
  return std::ranges::none_of(model.tensors, [](const TensorFacts& t) { return role_of(t.name) == Role::output; });
}

std::vector<TensorType> apply_mix(const Mix& mix, const ModelFacts& model) {
  const uint32_t common_traits = model_traits(model);
  const auto repeated_layers = model.exceptions.repeated_layers;
  const uint64_t layers = hyperparameter(model.metadata, "block_count").value_or(0) +
                          (repeated_layers != nullptr ? repeated_layers(model.metadata) : 0);
  const bool has_experts = hyperparameter(model.metadata, "expert_count").value_or(0) > 1;
  const bool tied = has_tied_embedding(model);
  const auto value_count = static_cast<uint64_t>(
      std::ranges::count(model.tensors, Role::value, [](const TensorFacts& t) { return role_of(t.name); }));
  const std::vector<uint64_t> ranks = ranks_within_roles(model);

  std::vector<TensorType> types;
  for (const TensorFacts& tensor : model.tensors) {
    const uint64_t rank = ranks[types.size()];
    const Role role = role_of(tensor.name);
    // Hybrid models have fewer value tensors than layers; models with experts have more feed-forward tensors.
    const uint32_t depth = role == Role::value
                               ? depth_traits(rank, value_count)
                               : depth_traits(has_experts ? layer_of(tensor.name).value_or(0) : rank, layers);
    const uint32_t traits = common_traits | depth | rank_traits(rank, layers) |
                            trait_if(!rows_fit(mix.base, row_length(tensor.shape)), kRagged) |
                            trait_if(contains_any(tensor.name, kExpertParts), kExperts) |
                            trait_if(contains_any(tensor.name, model.exceptions.q8_0_parts), kDelicate);
    types.push_back(first_rule_type(mix, tied && role == Role::embedding ? Role::output : role, traits));
  }
  return types;
}

TensorType fitting_type(TensorType type, uint64_t row_length) {
  if (rows_fit(type, row_length)) return type;
  for (const auto& [wanted, stand_in] : table::kStandIns) {
    if (wanted == type && rows_fit(stand_in, row_length)) return stand_in;
  }
  return TensorType::F16;
}

bool needs_importance(TensorType type) { return std::ranges::count(table::kNeedImportance, type) > 0; }

}  // namespace togguf::quant
