#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/metadata.h"
#include "families/config.h"
#include "families/lora/adapter_files.h"

namespace re2 {
class RE2;
}

namespace togguf::families {

// Of a refusal that merging would avoid.
inline constexpr Code kMergeInstead{"needs-merge"};
inline constexpr Code kWrongBase{"wrong-base"};

enum class AdapterUse { apart, merged };

// PEFT's adapter_config.json. The constructor refuses the kinds of adapter that cannot be put to that use exactly.
class LoraConfig {
 public:
  LoraConfig(const Json& json, AdapterUse use);

  bool flag(std::string_view key) const { return config_.flag(key); }

  // `module` is a name such as "model.layers.0.self_attn.q_proj", or that of one of the target_parameters.
  uint32_t rank_of(const std::string& module) const;
  // What PEFT multiplies the product of the module's factors by.
  double scaling_of(const std::string& module) const;
  // What the module's update must be multiplied by, on top of the one scaling that llama.cpp applies to all.
  float correction_of(const std::string& module) const;

  bool targets_parameter(std::string_view parameter) const;
  // Whether modules_to_save names it, so that PEFT trained a copy of its own.
  bool saves_module(std::string_view module) const;
  // The tokens whose rows in this module were trained.
  std::optional<std::vector<uint32_t>> trained_tokens(std::string_view module) const;
  // Major, minor and patch. Empty before 0.18, which began to record it.
  std::vector<uint64_t> peft_version() const;

  void write_keys(Metadata& metadata) const;

 private:
  struct Pattern {
    std::shared_ptr<const re2::RE2> modules;
    Json value;
  };

  std::vector<Pattern> read_patterns(std::string_view key) const;
  Json setting_of(const std::string& module, const std::vector<Pattern>& patterns, std::string_view key) const;
  // The alpha with which llama.cpp's alpha / rank gives PEFT's scaling.
  double effective_alpha(const Json& alpha, uint32_t rank) const;
  float file_alpha() const;

  Config config_;
  std::vector<Pattern> ranks_;
  std::vector<Pattern> alphas_;
  std::vector<std::string> parameters_;
};

}  // namespace togguf::families
