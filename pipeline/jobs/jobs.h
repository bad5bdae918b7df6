#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "io/os/file.h"
#include "tensor/decode/piece_reader.h"
#include "tensor/view.h"

namespace togguf::pipeline {

// Consecutive whole rows of one view, all from one piece.
struct Task {
  const View* view;
  const Piece* piece;
  size_t tensor;      // the view's index in what cut_jobs() was given
  uint64_t position;  // of the first weight, in the view
  uint64_t first;     // the same, in the piece
  uint64_t count;
  SourceSpan span;
};

// Tasks that share one read. Jobs are independent of each other.
using Job = std::vector<Task>;

inline constexpr uint64_t kJobWeights = uint64_t{1} << 21;

// Cuts by source span rather than by output row, so that each source byte is read once: views that interleave in
// their source, as fused gate and up do, share jobs, and a transposed matrix is one job however large.
// Jobs come in the order of the views, which must outlive them. A null view gets no task.
std::vector<Job> cut_jobs(std::span<const View* const> views, uint64_t job_weights = kJobWeights);

// Each task's source_ranges(), one after another.
std::vector<io::ByteRange> job_ranges(const Job& job);

// As much of a task as fits the cache, within one matrix.
struct Strip {
  size_t task_index;
  const Task& task;
  const PieceReader& reader;
  uint64_t offset;  // in weights, from the start of the task
  uint64_t count;

  uint64_t position() const { return task.position + offset; }
  // The expert, in a stack of experts.
  uint64_t matrix() const;
  // Decodes into a buffer that belongs to the calling thread, until its next call.
  std::span<float> decode() const;
  // Likewise, in another buffer or the source. Needs reader.gives_bf16().
  const std::byte* bf16() const;
};

// Visits every strip of the job, on as many threads as are idle. `bytes` starts with a pointer to each of
// job_ranges(job). Where a task has enough rows, its strips take a multiple of `rows_together`.
void for_each_strip(const Job& job, std::span<const std::byte* const> bytes,
                    const std::function<void(const Strip&)>& visit,
                    const std::function<uint64_t(const Task&)>& rows_together = {});

}  // namespace togguf::pipeline
