#include "tensor/schemes/unused_tensors.h"

#include <algorithm>

namespace togguf {

UnusedTensors::UnusedTensors(const std::vector<io::StoredTensor>& stored) {
  entries_.reserve(stored.size());
  for (const io::StoredTensor& tensor : stored) entries_.push_back({tensor.name, &tensor});
  if (!std::ranges::is_sorted(entries_, {}, &Entry::name)) std::ranges::sort(entries_, {}, &Entry::name);
}

const io::StoredTensor* UnusedTensors::peek(std::string_view name) const {
  constexpr size_t kNear = 4;
  auto first = entries_.begin() + static_cast<ptrdiff_t>(last_ - std::min(last_, kNear));
  auto end = entries_.begin() + static_cast<ptrdiff_t>(std::min(last_ + kNear, entries_.size()));
  if (first != end && name < first->name) first = entries_.begin();
  if (end != entries_.end() && name >= end->name) end = entries_.end();
  const auto found = std::ranges::lower_bound(first, end, name, {}, &Entry::name);
  last_ = found - entries_.begin();
  return found != entries_.end() && found->name == name ? found->tensor : nullptr;
}

const io::StoredTensor* UnusedTensors::take(std::string_view name) {
  const io::StoredTensor* tensor = peek(name);
  if (tensor != nullptr) entries_[last_].tensor = nullptr;
  return tensor;
}

}  // namespace togguf
