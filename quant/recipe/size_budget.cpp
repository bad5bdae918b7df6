#include "quant/recipe/size_budget.h"

#include <algorithm>
#include <optional>
#include <queue>
#include <tuple>

namespace togguf::quant {
namespace {

struct TypeUpgrade {
  double gain_per_byte;
  size_t tensor;
  const TypeChoice* choice;

  bool operator<(const TypeUpgrade& other) const {
    return std::tie(gain_per_byte, other.tensor) < std::tie(other.gain_per_byte, tensor);
  }
};

std::optional<TypeUpgrade> best_upgrade(size_t tensor, const TypeChoices& choices, const TypeChoice& current,
                                        uint64_t spare_bytes) {
  std::optional<TypeUpgrade> best;
  for (const TypeChoice& choice : choices) {
    if (choice.bytes <= current.bytes || choice.bytes - current.bytes > spare_bytes) continue;
    const double gain = (current.cost - choice.cost) / static_cast<double>(choice.bytes - current.bytes);
    if (gain > (best ? best->gain_per_byte : 0)) best = {gain, tensor, &choice};
  }
  return best;
}

// Buys upgrades in the order of their gain for a byte, for as long as any fits.
void spend(std::span<const TypeChoices> tensors, std::vector<TypeChoice>& chosen, uint64_t spare_bytes) {
  std::priority_queue<TypeUpgrade> upgrades;
  const auto offer = [&](size_t tensor) {
    if (const auto upgrade = best_upgrade(tensor, tensors[tensor], chosen[tensor], spare_bytes))
      upgrades.push(*upgrade);
  };
  for (size_t tensor = 0; tensor < tensors.size(); ++tensor) offer(tensor);
  while (!upgrades.empty()) {
    const TypeUpgrade upgrade = upgrades.top();
    upgrades.pop();
    const uint64_t price = upgrade.choice->bytes - chosen[upgrade.tensor].bytes;
    if (price <= spare_bytes) {
      spare_bytes -= price;
      chosen[upgrade.tensor] = *upgrade.choice;
    }
    offer(upgrade.tensor);
  }
}

template <typename T>
T total_of(const std::vector<TypeChoice>& chosen, T TypeChoice::* field) {
  T total = 0;
  for (const TypeChoice& choice : chosen) total += choice.*field;
  return total;
}

}  // namespace

std::vector<TypeChoice> fill_budget(std::span<const TypeChoices> tensors, uint64_t budget) {
  std::vector<TypeChoice> smallest;
  for (const TypeChoices& choices : tensors) {
    smallest.push_back(std::ranges::min(choices, {}, [](const TypeChoice& c) { return std::pair(c.bytes, c.cost); }));
  }
  std::vector<TypeChoice> best = smallest;
  const auto try_from = [&](std::vector<TypeChoice> chosen) {
    const uint64_t bytes = total_of(chosen, &TypeChoice::bytes);
    if (bytes > budget) return;
    spend(tensors, chosen, budget - bytes);
    if (total_of(chosen, &TypeChoice::cost) < total_of(best, &TypeChoice::cost)) best = std::move(chosen);
  };
  try_from(smallest);

  // A step of a very large tensor, such as a small model's embedding, may no longer fit when its turn comes.
  constexpr uint64_t kLargeShare = 16;
  for (size_t tensor = 0; tensor < tensors.size(); ++tensor) {
    if (best[tensor].bytes < budget / kLargeShare) continue;
    for (const TypeChoice& choice : tensors[tensor]) {
      if (choice.bytes <= best[tensor].bytes || choice.cost >= best[tensor].cost) continue;
      std::vector<TypeChoice> start = smallest;
      start[tensor] = choice;
      try_from(std::move(start));
    }
  }
  return best;
}

}  // namespace togguf::quant
