#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <deque>
#include <numeric>

#include "pipeline/jobs/jobs.h"

namespace togguf::pipeline {
namespace {

class StripBuffer {
 public:
  std::byte* at_least(uint64_t bytes) {
    if (lines_.size() * sizeof(CacheLine) < bytes) lines_ = std::vector<CacheLine>(divide_up(bytes, sizeof(CacheLine)));
    return reinterpret_cast<std::byte*>(lines_.data());
  }

 private:
  struct alignas(64) CacheLine {
    std::byte bytes[64];
  };
  std::vector<CacheLine> lines_;
};

uint64_t matrix_size(const Task& task) { return row_length(task.view->shape()) * matrix_rows(task.view->shape()); }

}  // namespace

uint64_t Strip::matrix() const { return position() / matrix_size(task); }

std::span<float> Strip::decode() const {
  thread_local StripBuffer buffer;
  auto* weights = reinterpret_cast<float*>(buffer.at_least(count * sizeof(float)));
  reader.read(task.first + offset, count, weights);
  return {weights, count};
}

const std::byte* Strip::bf16() const {
  thread_local StripBuffer buffer;
  return reader.read_bf16(task.first + offset, count, buffer.at_least(2 * count));
}

void for_each_strip(const Job& job, std::span<const std::byte* const> bytes,
                    const std::function<void(const Strip&)>& visit,
                    const std::function<uint64_t(const Task&)>& rows_together) {
  std::deque<PieceReader> readers;
  std::vector<Strip> strips;
  for (size_t index = 0; index < job.size(); ++index) {
    const Task& task = job[index];
    const size_t ranges = source_ranges(*task.piece->source, task.span).size();
    const PieceReader& reader = readers.emplace_back(*task.piece, task.span, bytes.first(ranges));
    bytes = bytes.subspan(ranges);

    const uint64_t row = std::gcd(row_length(task.view->shape()), task.count);
    const uint64_t least = row * (rows_together ? rows_together(task) : 1);
    const uint64_t size = std::max(least, round_down(reader.strip_size(row), least));
    const uint64_t matrix = matrix_size(task);
    for (uint64_t offset = 0; offset < task.count; offset += strips.back().count) {
      const uint64_t to_next_matrix = matrix - (task.position + offset) % matrix;
      strips.push_back({index, task, reader, offset, std::min({size, task.count - offset, to_next_matrix})});
    }
  }
  // Isolated, or a thread that waits for this job's last strip would start on another job and hold this one up.
  tbb::this_task_arena::isolate(
      [&] { tbb::parallel_for(size_t{0}, strips.size(), [&](size_t index) { visit(strips[index]); }); });
}

}  // namespace togguf::pipeline
