#include "evaluate/runner/memory_plan.h"

#include <unistd.h>

#include <algorithm>
#include <bit>

#include "base/text.h"
#include "io/os/machine.h"

namespace togguf::evaluate {
namespace {

constexpr uint64_t kMiB = 1 << 20;

// The rest is for the page cache, and outside a job's own limit also for other programs.
uint64_t default_budget() {
  const uint64_t machine = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  return std::min(machine / 2, io::cgroup_limits().memory.value_or(machine) / 4 * 3);
}

}  // namespace

MemoryPlan::MemoryPlan(const Resources& resources)
    : threads_(resources.threads > 0 ? resources.threads : io::usable_cores()),
      budget_(resources.memory.value_or(default_budget())),
      slice_bytes_(std::clamp(budget_ / 32, 4 * kMiB, 128 * kMiB)),
      read_ahead_bytes_(std::clamp(budget_ / 16, 4 * kMiB, 1024 * kMiB)) {}

runtime::Load MemoryPlan::load_options(const RunnableModel& model, const RuntimeOptions& options,
                                       uint64_t free_gpu_bytes) const {
  constexpr uint64_t kEveryLayer = 999;
  constexpr uint64_t kBatchRoom = 2048 * kMiB;
  // With no layer of its own, a GPU still does the products, and is sent each tensor once a batch.
  const uint64_t layers_by_default = model.bytes() + kBatchRoom <= free_gpu_bytes ? kEveryLayer : 0;
  const bool use_gpu = free_gpu_bytes > 0 && options.gpu_layers != 0U;
  return {.threads = threads_,
          .use_gpu = use_gpu ? 1U : 0U,
          .gpu_layers = use_gpu ? options.gpu_layers.value_or(layers_by_default) : 0,
          .slice_bytes = slice_bytes_,
          .read_ahead_bytes = read_ahead_bytes_};
}

MemoryPlan::Batches MemoryPlan::batches(const Needs& needs, Notices& notices) const {
  // A slice is mapped, widened for a BLAS, and has its results.
  const uint64_t fixed =
      needs.fixed_bytes + round_up(needs.resident_bytes, 32 * kMiB) + 3 * slice_bytes_ + read_ahead_bytes_;
  const uint64_t fitting = (budget_ - std::min(fixed, budget_)) / std::max<uint64_t>(needs.chunk_bytes, 1);
  // With a token for each MiB that is streamed, computing takes far longer than any disk. More would gain nothing.
  const uint64_t useful = std::clamp<uint64_t>(needs.streamed_bytes / kMiB, 1024, 65536) / needs.chunk_tokens;
  uint64_t most = std::max<uint64_t>(1, std::min({fitting, useful, needs.most_chunks}));
  // Only 1, 2, 3, 4, 6, 8, 12 and so on, so that a few more resident pages seldom change the batch, and so the sums.
  most = round_down(most, std::max<uint64_t>(1, std::bit_floor(most) / 2));
  const uint64_t all = std::max<uint64_t>(needs.chunks, 1);
  const uint64_t chunks = divide_up(all, divide_up(all, most));
  const uint64_t planned = fixed + chunks * needs.chunk_bytes;
  if (planned > budget_) {
    notices.push_back({"chunk-over-memory", fmt::format("one chunk needs about {} of memory, above the limit of {}",
                                                        format_bytes(planned), format_bytes(budget_))});
  }
  return {chunks, planned};
}

}  // namespace togguf::evaluate
