#include "families/saved/missing_tensor.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace togguf::families {
namespace {

// The parts that are numbers: those of the layer and the expert.
std::string numbers_in(std::string_view name) {
  std::string numbers;
  for (size_t start = 0; start < name.size();) {
    const size_t end = std::min(name.find('.', start), name.size());
    if (name.find_first_not_of("0123456789", start) >= end) numbers.append(name.substr(start, end - start)) += '.';
    start = end + 1;
  }
  return numbers;
}

// A wrapper or a renaming changes one stretch of a name, so what counts is how much is the same at both ends.
size_t same_at_ends(std::string_view one, std::string_view other) {
  const size_t front = std::ranges::mismatch(one, other).in1 - one.begin();
  const size_t back = std::mismatch(one.rbegin(), one.rend(), other.rbegin(), other.rend()).first - one.rbegin();
  return std::min({front + back, one.size(), other.size()});
}

// Another layer's tensor of the same kind is spelled almost alike, and says nothing.
std::string_view nearest_name(std::string_view name, const std::vector<std::string_view>& names) {
  const std::string numbers = numbers_in(name);
  std::string_view nearest;
  std::pair<bool, size_t> best;
  for (const std::string_view other : names) {
    const size_t same = same_at_ends(name, other);
    if (best.first && same <= best.second) continue;
    if (const std::pair score(numbers_in(other) == numbers, same); nearest.empty() || score > best) {
      best = score;
      nearest = other;
    }
  }
  return nearest;
}

// A lost shard takes whole layers with it, and leaves the names of the others as they should be.
bool lacks_whole_layer(std::string_view name, const std::vector<std::string_view>& present) {
  const std::string numbers = numbers_in(name);
  if (numbers.empty()) return false;
  const std::string layer = fmt::format(".{}", numbers.substr(0, numbers.find('.') + 1));
  const size_t at = name.find(layer);
  if (at == name.npos) return false;
  const std::string_view list = name.substr(0, at + 1);
  const std::string_view own = name.substr(0, at + layer.size());
  return std::ranges::any_of(present, [list](std::string_view other) { return other.starts_with(list); }) &&
         std::ranges::none_of(present, [own](std::string_view other) { return other.starts_with(own); });
}

}  // namespace

std::string why_missing(std::string_view name, const std::vector<std::string_view>& present,
                        const std::vector<std::string_view>& unused) {
  if (present.empty() || lacks_whole_layer(name, present)) {
    return "nothing of that layer is there; is the download complete, and is config.json this model's?";
  }
  const auto is_head = [](std::string_view each) { return each.find("lm_head") != each.npos; };
  if (is_head(name) && std::ranges::none_of(present, is_head)) {
    return "the model was saved without its head; save the class that generates text, or set tie_word_embeddings if "
           "the embedding is the head";
  }
  return fmt::format("the nearest name there is {}", nearest_name(name, unused.empty() ? present : unused));
}

}  // namespace togguf::families
