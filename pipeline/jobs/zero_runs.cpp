#include "pipeline/jobs/zero_runs.h"

#include <algorithm>
#include <cstring>

#include "io/checkpoint/unwritten.h"
#include "tensor/source_tensor.h"

namespace togguf::pipeline {
namespace {

// A few dead rows are shorter.
constexpr uint64_t kZeroRunBytes = 64 << 10;
constexpr uint64_t kSmallestWatchedMatrix = 4 << 10;

std::optional<uint64_t> find_zero_run(const std::byte* bytes, uint64_t size, uint64_t run) {
  for (uint64_t at = 0; at + run <= size; at += run) {
    if (bytes[at] == std::byte{} && std::memcmp(bytes + at, bytes + at + 1, run - 1) == 0) return at;
  }
  return std::nullopt;
}

bool may_be_zero(const PlannedTensor& tensor) {
  return tensor.view.shape().size() < 2 || !tensor.name.ends_with(".weight") || io::may_hold_zero_rows(tensor.name);
}

}  // namespace

void ZeroRuns::look_at(const Plan& plan, const Job& job, std::span<const std::byte* const> reads) {
  size_t next = 0;
  for (const Task& task : job) {
    const SourceTensor& source = *task.piece->source;
    // The weights come before their scales.
    const std::vector<io::ByteRange> ranges = source_ranges(source, task.span);
    const size_t weights = std::exchange(next, next + ranges.size());
    if (ranges.empty() || source.bytes.size < kSmallestWatchedMatrix || may_be_zero(plan.tensors[task.tensor]))
      continue;
    const auto at = find_zero_run(reads[weights], ranges[0].size, std::min(kZeroRunBytes, source.bytes.size));
    if (!at) continue;
    const std::pair found(ranges[0].offset + *at, source.name);
    const std::scoped_lock lock(mutex_);
    auto& first = first_run_.try_emplace(ranges[0].file->path, found).first->second;
    first = std::min(first, found);
  }
}

Notices ZeroRuns::notices(const Plan& plan) const {
  constexpr const char* kCode = "zeros-in-shard";
  Notices notices;
  if (std::ranges::count(plan.notices, kCode, &Notice::code) > 0) return notices;
  for (const auto& [path, run] : first_run_) {
    notices.push_back({kCode, fmt::format("{} has a long run of zeros at byte {}, in {}, as an unfinished download "
                                          "does; check it against its SHA-256",
                                          path.string(), run.first, run.second)});
  }
  return notices;
}

}  // namespace togguf::pipeline
