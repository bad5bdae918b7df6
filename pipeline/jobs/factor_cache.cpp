#include "pipeline/jobs/factor_cache.h"

#include <oneapi/tbb/collaborative_call_once.h>
#include <oneapi/tbb/parallel_for.h>

#include <algorithm>

#include "io/os/machine.h"
#include "quant/codec.h"

namespace togguf::pipeline {
namespace {

void for_each_in_parallel(size_t count, const std::function<void(size_t)>& visit) {
  if (count == 1) return visit(0);
  tbb::parallel_for(size_t{0}, count, [&](size_t index) { visit(index); });
}

}  // namespace

const quant::Moments* feedback_moments(const Plan& plan, size_t tensor) {
  const PlannedTensor& planned = plan.tensors[tensor];
  const quant::Moments* moments = planned.has_importance ? plan.imatrix->moments(tensor) : nullptr;
  const auto takes_it = [](const Placement& placement) { return quant::takes_feedback(placement.type); };
  return moments != nullptr && std::ranges::any_of(planned.placements, takes_it) ? moments : nullptr;
}

FeedbackMemory feedback_memory(const Plan& plan, const StreamOptions& options) {
  // With this much, a small model's gate experts leave their factors to its up experts.
  constexpr uint64_t kAmpleForSmallModels = 96 << 20;
  uint64_t largest = 0;
  uint64_t largest_own = 0;
  uint64_t scratch = 0;
  for (size_t tensor = 0; tensor < plan.tensors.size(); ++tensor) {
    const quant::Moments* moments = feedback_moments(plan, tensor);
    if (moments == nullptr) continue;
    largest = std::max(largest, moments->factor_bytes());
    if (moments->has_own_factors()) largest_own = std::max(largest_own, moments->factor_bytes());
    const uint64_t strip = quant::kFeedbackRows * row_length(plan.tensors[tensor].view.shape()) * sizeof(float);
    scratch = std::max(scratch, strip + quant::feedback_scratch_bytes(moments->widest_span()));
  }
  if (largest == 0) return {};

  // One tensor's last jobs run beside the next one's first, and each thread may be at another expert.
  const uint64_t threads = options.threads > 0 ? options.threads : io::usable_cores();
  uint64_t wanted = std::max(2 * largest + threads * largest_own, largest_own > 0 ? kAmpleForSmallModels : 0);
  if (const auto limit = options.memory ? options.memory : io::cgroup_limits().memory)
    wanted = std::min(wanted, *limit / 3);
  return {.factors = std::max(wanted, largest), .scratch = threads * scratch};
}

struct FactorCache::Entry {
  const quant::Moments* moments = nullptr;
  quant::Moments::Choice choice;
  size_t users = 0;
  tbb::collaborative_once_flag computed;
  quant::Factor factor;
};

FactorCache::FactorCache(uint64_t capacity) : capacity_(capacity) {}
FactorCache::~FactorCache() = default;

std::shared_ptr<const quant::Factor> FactorCache::get(const quant::Moments& moments, quant::Moments::Choice choice) {
  Entry& entry = take(moments, choice);
  std::shared_ptr<const quant::Factor> lease(&entry.factor, [this, &entry](const quant::Factor*) {
    const std::lock_guard lock(mutex_);
    if (--entry.users == 0) released_.notify_all();
  });
  tbb::collaborative_call_once(entry.computed, [&] { entry.factor = moments.factor(choice, for_each_in_parallel); });
  return lease;
}

FactorCache::Entry& FactorCache::take(const quant::Moments& moments, quant::Moments::Choice choice) {
  std::unique_lock lock(mutex_);
  auto found = entries_.end();
  released_.wait(lock, [&] {
    found = std::ranges::find_if(
        entries_, [&](const Entry& entry) { return entry.moments == &moments && entry.choice == choice; });
    return found != entries_.end() || make_room(moments.factor_bytes());
  });
  if (found == entries_.end()) {
    found = entries_.emplace(entries_.begin());
    found->moments = &moments;
    found->choice = choice;
    held_ += moments.factor_bytes();
    released_.notify_all();  // others may be waiting for room for this very one
  }
  entries_.splice(entries_.begin(), entries_, found);
  ++found->users;
  return *found;
}

// Drops nothing in vain: jobs that are about to run may want what is idle now.
bool FactorCache::make_room(uint64_t bytes) {
  uint64_t in_use = 0;
  for (const Entry& entry : entries_) in_use += entry.users > 0 ? entry.moments->factor_bytes() : 0;
  if (in_use > 0 && in_use + bytes > capacity_) return false;
  for (auto entry = entries_.end(); entry != entries_.begin() && held_ + bytes > capacity_;) {
    if ((--entry)->users > 0) continue;
    held_ -= entry->moments->factor_bytes();
    entry = entries_.erase(entry);
  }
  return true;
}

}  // namespace togguf::pipeline
