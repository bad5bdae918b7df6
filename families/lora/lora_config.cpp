#include "families/lora/lora_config.h"

#include <re2/re2.h>

#include <cmath>

#include "io/store/json_file.h"

namespace togguf::families {
namespace {

bool is_switched_on(const Json& value) {
  if (value.is_bool()) return value.as<bool>();
  return value.is_array() ? value.size() > 0 : true;
}

void require_plain_lora(const Config& config) {
  const std::string limit = fmt::format("applies only plain LoRA; {}", kMergeAdvice);
  if (config.get<std::string_view>("peft_type") != "LORA") throw config.unsupported("peft_type", limit);
  for (const std::string_view key :
       {"use_dora", "use_qalora", "use_bdlora", "lora_bias", "modules_to_save", "trainable_token_indices",
        "layer_replication", "target_parameters", "arrow_config"}) {
    if (const auto value = config.find(key); value && is_switched_on(*value)) throw config.unsupported(key, limit);
  }
  // PEFT repeats these initializations when it loads the adapter, and they rewrite the base model's weights.
  if (const auto method = config.find("init_lora_weights"); method && method->is_string()) {
    for (const std::string_view rewriting : {"pissa", "olora", "corda", "loftq", "lora_ga"}) {
      if (method->as<std::string_view>().starts_with(rewriting)) throw config.unsupported("init_lora_weights", limit);
    }
  }
  if (config.has("invocation_string") && !config.has("alora_invocation_tokens")) {
    throw config.unsupported("invocation_string", "needs its token ids; add them as alora_invocation_tokens");
  }
}

}  // namespace

LoraConfig::LoraConfig(const Path& file)
    : config_(io::load_json(file), R"({"peft_type": "LORA", "r": 8, "lora_alpha": 8})"),
      ranks_(read_patterns("rank_pattern")),
      alphas_(read_patterns("alpha_pattern")) {
  require_plain_lora(config_);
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

float LoraConfig::correction_of(const std::string& module) const {
  const uint32_t rank = rank_of(module);
  const auto wanted = static_cast<float>(effective_alpha(setting_of(module, alphas_, "lora_alpha"), rank));
  // llama.cpp takes an alpha of 0 to mean a scaling of 1.
  return wanted / (file_alpha() == 0 ? static_cast<float>(rank) : file_alpha());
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
