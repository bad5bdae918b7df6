#include "pipeline/stream/budget.h"

#include <algorithm>

#include "base/shape.h"
#include "io/os/machine.h"
#include "io/transfer/transfer_queue.h"
#include "pipeline/stream/buffer_layout.h"

namespace togguf::pipeline {
namespace {

constexpr uint64_t kMebibyte = uint64_t{1} << 20;
constexpr uint64_t kDefaultMemory = 512 * kMebibyte;
// Stack, strips and the allocator's slack.
constexpr uint64_t kThreadOverhead = 3 * kMebibyte;
constexpr uint64_t kFixedOverhead = 24 * kMebibyte;
// More in flight than this makes nothing faster, and each page costs a first touch.
constexpr uint64_t kInFlightForDisk = 48 * kMebibyte;
// A server is fast only over many connections, and is spared requests only by long ranges.
constexpr uint64_t kInFlightForServer = 288 * kMebibyte;
constexpr uint64_t kBatchesInFlight = 12;
constexpr uint64_t kConnectionsOverhead = 32 * kMebibyte;
constexpr uint64_t kInFlightPerThread = 12 * kMebibyte;
constexpr uint64_t kWriteDepthPerThread = 4 * kMebibyte;

void add_demand(Demand& demand, uint64_t bytes) {
  demand.total += bytes;
  demand.largest = std::max(demand.largest, bytes);
}

}  // namespace

Survey survey(size_t job_count, const std::function<JobNeeds(size_t job)>& needs_of) {
  constexpr size_t kSamples = 16;
  Survey result;
  const size_t sample_step = divide_up(job_count, kSamples);
  for (size_t job = 0; job < job_count; ++job) {
    const JobNeeds needs = needs_of(job);
    const BufferLayout reads(needs.reads);
    add_demand(result.reads, reads.buffer_bytes());
    add_demand(result.buffers, round_up(needs.buffer_bytes, io::block_size()));
    result.source_bytes += reads.file_bytes();
    for (const BufferLayout::Extent& extent : reads.extents()) result.is_remote |= extent.range.file->blob != nullptr;
    if (job % sample_step == 0 && !reads.extents().empty()) result.sample_reads.push_back(reads.extents()[0].range);
  }
  return result;
}

Budget choose_budget(const Survey& work, const StreamOptions& options, uint64_t resident) {
  Budget budget;
  budget.threads = options.threads > 0 ? options.threads : io::usable_cores();
  const uint64_t overhead =
      resident + kFixedOverhead + budget.threads * kThreadOverhead + (work.is_remote ? kConnectionsOverhead : 0);
  const uint64_t largest_job = work.reads.largest + work.buffers.largest;

  uint64_t allowed = std::max({kDefaultMemory, budget.threads * kDefaultMemory / 16, overhead + 2 * largest_job});
  if (const auto limit = io::cgroup_limits().memory) allowed = std::min(allowed, *limit / 4 * 3);
  allowed = options.memory.value_or(allowed);
  const uint64_t available = allowed - std::min(allowed, overhead);

  // With two of the largest jobs, one is read while the other is quantized.
  const uint64_t reserved_jobs = std::clamp<uint64_t>(available / std::max<uint64_t>(largest_job, 1), 1, 3);
  const uint64_t for_source = work.is_remote ? kInFlightForServer : kInFlightForDisk;
  const uint64_t useful = std::min(available, for_source + budget.threads * kInFlightPerThread);
  const uint64_t spare = useful - std::min(useful, reserved_jobs * largest_job);
  const auto arena_for = [&](const Demand& demand) {
    const double share =
        static_cast<double>(demand.total) / static_cast<double>(work.reads.total + work.buffers.total + 1);
    return std::min(demand.total, reserved_jobs * demand.largest + static_cast<uint64_t>(share * spare));
  };
  budget.read_arena = arena_for(work.reads);
  budget.buffer_arena = arena_for(work.buffers);
  // A longer queue at the disk makes no write faster, and reads, flushes and other programs wait behind it.
  budget.write_depth = std::max(budget.threads, 2U) * kWriteDepthPerThread;
  budget.range_batch = std::clamp(budget.read_arena / kBatchesInFlight, kMebibyte, 64 * kMebibyte);
  budget.process = overhead + budget.read_arena + budget.buffer_arena;
  return budget;
}

}  // namespace togguf::pipeline
