#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "families/checkpoint.h"

namespace togguf::families {

// An adapter names a tensor as transformers does in memory, which for many models is not its name in the files. This
// brings both to one spelling, such as ".layers.0.mlp.up_proj.": with a dot at each end, and without "weight".
std::string common_spelling(std::string_view name);

inline constexpr std::string_view kEmbeddingSpelling = ".embed_tokens.";
inline constexpr std::string_view kHeadSpelling = ".lm_head.";

// Finds a checkpoint's tensors by an adapter's names for them.
class BaseNames {
 public:
  explicit BaseNames(const Checkpoint::Tensors& tensors);

  // `name` is a tensor's. Nothing if no tensor, or more than one, could be meant.
  std::optional<std::string> find(std::string_view name) const;
  std::optional<std::string> find_spelled(std::string_view spelling) const;

 private:
  const Checkpoint::Tensors& tensors_;
  std::map<std::string, std::string, std::less<>> by_spelling_;  // empty where two tensors share one
};

}  // namespace togguf::families
