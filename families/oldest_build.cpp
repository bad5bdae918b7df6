#include "families/oldest_build.h"

#include <algorithm>

#include "families/tokenizer/word_piece.h"

namespace togguf::families {

uint32_t oldest_build(const Family& family) {
  return std::max(family.oldest_build, architecture_named(family.architectures.front()).oldest_build);
}

std::optional<uint32_t> oldest_build(const Metadata& metadata, std::span<const TensorType> types) {
  constexpr uint64_t kOldestBuildsExperts = 512;
  const Architecture& architecture = architecture_of(metadata);
  if (architecture.name.empty()) return std::nullopt;
  const auto is_recent = [](TensorType type) { return type == TensorType::Q2_0 || type == TensorType::F8_E4M3; };
  const Value* used = metadata.find(metadata.architecture() + ".expert_used_count");
  const bool needs_target =
      has_word_piece_rules(metadata) || (used != nullptr && used->is_array()) ||
      std::ranges::any_of(types, is_recent) || count_or_zero(metadata, "expert_count") > kOldestBuildsExperts ||
      (architecture.oldest_lacks_prediction && count_or_zero(metadata, "nextn_predict_layers") > 0);
  return needs_target ? kTargetBuild : architecture.oldest_build;
}

}  // namespace togguf::families
