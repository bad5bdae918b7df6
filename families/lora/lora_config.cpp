#include "families/lora/lora_config.h"

#include <re2/re2.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace togguf::families {
namespace {

bool is_switched_on(const Json& value) {
  if (value.is_bool()) return value.as<bool>();
  return value.is_array() ? value.size() > 0 : !value.is_null();
}

// PEFT names each variant's switch in one of two ways, so this also knows those of later releases.
bool selects_other_variant(std::string_view key) {
  // The configs are those of initializations and of ways to train.
  constexpr std::string_view kKnown[] = {"use_dora",      "use_rslora",    "loftq_config",   "eva_config",
                                         "corda_config",  "astra_config",  "lora_ga_config", "megatron_config",
                                         "velora_config", "runtime_config"};
  if (key == "layer_replication") return true;
  return (key.starts_with("use_") || key.ends_with("_config")) && std::ranges::count(kKnown, key) == 0;
}

void require_known_lora(const Config& config) {
  constexpr std::string_view kAdvice = "merge it with PEFT's merge_and_unload() and convert the result";
  const auto refusal = [&](const Json& value, std::string_view reason) {
    return value.error(fmt::format("is {:.60}, {}; {}", value.dump(), reason, kAdvice));
  };
  if (config.get<std::string_view>("peft_type") != "LORA") {
    throw refusal(config.at("peft_type"), "but togguf takes only LORA");
  }
  for (const auto& [key, value] : config.json().members()) {
    if (selects_other_variant(key) && is_switched_on(value)) throw refusal(value, "a variant that togguf lacks");
  }
  // PEFT repeats these initializations when it loads the adapter.
  if (const auto method = config.find("init_lora_weights"); method && method->is_string()) {
    for (const std::string_view rewriting : {"pissa", "olora", "corda", "astra", "loftq", "lora_ga"}) {
      if (lower_case(method->as<std::string_view>()).starts_with(rewriting)) {
        throw refusal(*method, "which rewrites the base model's weights");
      }
    }
  }
}

void require_plain_lora(const Config& config) {
  for (const std::string_view key :
       {"use_dora", "lora_bias", "modules_to_save", "trainable_token_indices", "target_parameters"}) {
    if (const auto value = config.find(key); value && is_switched_on(*value)) {
      throw config.unsupported(key, "applies only plain LoRA").with(kMergeInstead);
    }
  }
  if (config.has("invocation_string") && !config.has("alora_invocation_tokens")) {
    throw config.unsupported("invocation_string", "needs its token ids; add them as alora_invocation_tokens");
  }
}

void require_always_active(const Config& config) {
  const auto value = config.find({"alora_invocation_tokens", "invocation_string"});
  if (!value || !is_switched_on(*value)) return;
  throw value->error("is set, so the adapter acts only after those tokens and cannot be merged; convert it alone");
}

}  // namespace

LoraConfig::LoraConfig(const Json& json, AdapterUse use)
    : config_(json, R"({"peft_type": "LORA", "r": 8, "lora_alpha": 8})"),
      ranks_(read_patterns("rank_pattern")),
      alphas_(read_patterns("alpha_pattern")),
      parameters_(config_.get<std::vector<std::string>>("target_parameters", {})) {
  require_known_lora(config_);
  use == AdapterUse::apart ? require_plain_lora(config_) : require_always_active(config_);
}

// PEFT takes the first key that matches, and saves the keys sorted.
std::vector<LoraConfig::Pattern> LoraConfig::read_patterns(std::string_view key) const {
  std::vector<Pattern> patterns;
  for (const auto& [text, value] : config_.find(key).value_or(Json()).members()) {
    auto modules = std::make_shared<const RE2>(fmt::format(R"((?:.*\.)?(?:{}))", text), RE2::Quiet);
    if (!modules->ok()) throw value.error("is not a regular expression that RE2 accepts: " + modules->error());
    patterns.push_back({std::move(modules), value});
  }
  return patterns;
}

Json LoraConfig::setting_of(const std::string& module, const std::vector<Pattern>& patterns,
                            std::string_view key) const {
  for (const Pattern& pattern : patterns) {
    if (RE2::FullMatch(module, *pattern.modules)) return pattern.value;
  }
  return config_.at(key);
}

uint32_t LoraConfig::rank_of(const std::string& module) const { return as_count(setting_of(module, ranks_, "r")); }

double LoraConfig::effective_alpha(const Json& alpha, uint32_t rank) const {
  const double value = alpha.as<double>() * (config_.flag("use_rslora") ? std::sqrt(rank) : 1);
  if (!(std::abs(value) <= kMaxCount)) throw alpha.error("should be a finite number of ordinary size");
  return value;
}

float LoraConfig::file_alpha() const {
  return static_cast<float>(effective_alpha(config_.at("lora_alpha"), config_.count("r")));
}

double LoraConfig::scaling_of(const std::string& module) const {
  const uint32_t rank = rank_of(module);
  return effective_alpha(setting_of(module, alphas_, "lora_alpha"), rank) / rank;
}

float LoraConfig::correction_of(const std::string& module) const {
  const uint32_t rank = rank_of(module);
  const auto wanted = static_cast<float>(effective_alpha(setting_of(module, alphas_, "lora_alpha"), rank));
  // llama.cpp takes an alpha of 0 to mean a scaling of 1.
  return wanted / (file_alpha() == 0 ? static_cast<float>(rank) : file_alpha());
}

bool LoraConfig::targets_parameter(std::string_view parameter) const {
  return std::ranges::any_of(
      parameters_, [&](const std::string& target) { return parameter == target || parameter.ends_with("." + target); });
}

bool LoraConfig::saves_module(std::string_view module) const {
  return std::ranges::any_of(config_.get<std::vector<std::string>>("modules_to_save", {}),
                             [&](const std::string& target) { return module.ends_with(target); });
}

std::optional<std::vector<uint32_t>> LoraConfig::trained_tokens(std::string_view module) const {
  const std::optional<Json> tokens = config_.find("trainable_token_indices");
  if (!tokens) return std::nullopt;
  if (!tokens->is_object()) return tokens->as<std::vector<uint32_t>>();
  for (const auto& [target, indices] : tokens->members()) {
    if (module.ends_with(target)) return indices.as<std::vector<uint32_t>>();
  }
  return std::nullopt;
}

std::vector<uint64_t> LoraConfig::peft_version() const {
  std::vector<uint64_t> numbers;
  for (const std::string& part : split(config_.get<std::string>("peft_version", ""), '.')) {
    const std::optional<uint64_t> number = parse_whole_number(part);
    if (!number) break;
    numbers.push_back(*number);
  }
  return numbers;
}

void LoraConfig::write_keys(Metadata& metadata) const {
  metadata.set("general.type", "adapter");
  metadata.set("adapter.type", "lora");
  metadata.set("adapter.lora.alpha", file_alpha());
  if (const auto tokens = config_.get<std::vector<uint32_t>>("alora_invocation_tokens", {}); !tokens.empty()) {
    metadata.set("adapter.alora.invocation_tokens", tokens);
  }
}

}  // namespace togguf::families
