#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/metadata.h"
#include "families/config.h"

namespace re2 {
class RE2;
}

namespace togguf::families {

inline constexpr std::string_view kAdapterConfig = "adapter_config.json";
inline constexpr std::string_view kMergeAdvice = "merge the adapter into the model and convert that";

// PEFT's adapter_config.json. The constructor refuses the kinds of adapter that GGUF cannot express.
class LoraConfig {
 public:
  explicit LoraConfig(const Path& file);

  // `module` is a name such as "model.layers.0.self_attn.q_proj".
  uint32_t rank_of(const std::string& module) const;
  // What the module's update must be multiplied by, on top of the one scaling that llama.cpp applies to all.
  float correction_of(const std::string& module) const;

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
};

}  // namespace togguf::families
