#include "pipeline/jobs/jobs.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>

#include "tensor/merge.h"

namespace togguf::pipeline {
namespace {

// A piece as a sequence of equal grains: whole rows whose source spans follow each other without overlap.
// A plain matrix has a grain for each row, a RoPE-permuted one for each head, transposed experts for each expert.
struct Grains {
  uint64_t weights = 1;
  uint64_t extent = 1;  // from a grain's first source weight to past its last
  uint64_t pitch = 1;   // the least distance between two grains
};

uint64_t extent_of(std::span<const Axis> axes) {
  uint64_t extent = 1;
  for (const Axis& axis : axes) extent += (axis.size - 1) * axis.stride;
  return extent;
}

Grains grains_of(const Piece& piece, uint64_t unit) {
  std::vector<Axis> axes = piece.axes;
  size_t outer_limit = axes.size();
  for (uint64_t needed = unit; needed > 1 && outer_limit > 0;) {
    const Axis axis = axes[--outer_limit];
    if (axis.size > needed && axis.size % needed == 0) {
      axes[outer_limit] = {axis.size / needed, axis.stride * needed};
      axes.insert(axes.begin() + ++outer_limit, {needed, axis.stride});
    }
    needed /= std::gcd(needed, axis.size);
  }
  size_t outer = 0;
  while (outer < outer_limit && axes[outer].stride >= extent_of(std::span(axes).subspan(outer + 1))) ++outer;

  Grains grains;
  for (const Axis& axis : std::span(axes).subspan(outer)) grains.weights *= axis.size;
  grains.extent = extent_of(std::span(axes).subspan(outer));
  grains.pitch = outer == 0 ? grains.extent : axes[outer - 1].stride;
  return grains;
}

// What no task may split: a row, which a quantizer needs whole. A long vector may be cut between blocks.
uint64_t cutting_unit(const View& view) {
  uint64_t unit = row_length(view.shape());
  if (view.shape().size() == 1) unit = std::gcd(unit, 256);
  for (const Piece& piece : view.pieces()) unit = std::gcd(unit, piece.size());
  return unit;
}

struct CutPiece {
  Task whole;
  Grains grains;
};

std::vector<CutPiece> pieces_to_cut(std::span<const View* const> views) {
  std::vector<CutPiece> pieces;
  for (size_t tensor = 0; tensor < views.size(); ++tensor) {
    const View* view = views[tensor];
    if (view == nullptr || element_count(view->shape()) == 0) continue;
    const uint64_t unit = cutting_unit(*view);
    uint64_t position = 0;
    for (const Piece& piece : view->pieces()) {
      pieces.push_back({{view, &piece, tensor, position, 0, piece.size()}, grains_of(piece, unit)});
      position += piece.size();
    }
  }
  return pieces;
}

// Each source is divided into windows, and a grain goes to the job of the window in which it starts.
struct SourceWindows {
  uint64_t pitch = 1;
  size_t pieces = 0;
  std::map<uint64_t, size_t> jobs;  // by window; kept only where several pieces may meet
};

void cut_piece(const CutPiece& cut, uint64_t job_weights, SourceWindows& windows, std::vector<Job>& jobs) {
  job_weights = std::max(job_weights, least_job_weights(*cut.whole.piece->source));
  const uint64_t width = std::max(windows.pitch, round_down(job_weights, windows.pitch));
  const uint64_t weights = cut.grains.weights;
  const auto start_of = [&](uint64_t grain) { return cut.whole.piece->source_index(grain * weights); };
  for (uint64_t first = 0, total = cut.whole.count / weights; first < total;) {
    const uint64_t window = start_of(first) / width;
    uint64_t last = first;
    for (uint64_t beyond = total; beyond - last > 1;) {
      const uint64_t middle = std::midpoint(last, beyond);
      (start_of(middle) / width == window ? last : beyond) = middle;
    }
    Task task = cut.whole;
    task.first = first * weights;
    task.position += task.first;
    task.count = (last + 1 - first) * weights;
    task.span = {start_of(first), start_of(last) + cut.grains.extent};
    const size_t job = windows.pieces > 1 ? windows.jobs.try_emplace(window, jobs.size()).first->second : jobs.size();
    if (job == jobs.size()) jobs.emplace_back();
    jobs[job].push_back(task);
    first = last + 1;
  }
}

uint64_t job_size(const Job& job) {
  uint64_t weights = 0;
  for (const Task& task : job) weights += std::max(task.count, task.span.end - task.span.first);
  return weights;
}

// Small experts share a job, to make larger writes. Staying within one tensor and a few pieces bounds the files that a
// job needs open.
std::vector<Job> join_small_jobs(std::vector<Job> jobs, uint64_t job_weights) {
  constexpr size_t kMostTasks = 8;
  constexpr size_t kMostMergedTasks = 32;
  size_t kept = 0;
  for (Job& job : jobs) {
    Job* last = kept > 0 ? &jobs[kept - 1] : nullptr;
    const uint64_t for_merge = least_job_weights(*job.front().piece->source);
    if (last != nullptr && last->front().tensor == job.front().tensor &&
        last->size() + job.size() <= (for_merge > job_weights ? kMostMergedTasks : kMostTasks) &&
        job_size(*last) + job_size(job) <= std::max(job_weights, for_merge)) {
      last->insert(last->end(), job.begin(), job.end());
    } else {
      jobs[kept++].swap(job);
    }
  }
  jobs.resize(kept);
  return jobs;
}

}  // namespace

std::vector<Job> cut_jobs(std::span<const View* const> views, uint64_t job_weights) {
  const std::vector<CutPiece> pieces = pieces_to_cut(views);
  std::unordered_map<const SourceTensor*, SourceWindows> sources(pieces.size());
  for (const CutPiece& cut : pieces) {
    SourceWindows& windows = sources[cut.whole.piece->source.get()];
    windows.pitch = std::max(windows.pitch, cut.grains.pitch);
    ++windows.pieces;
  }
  std::vector<Job> jobs;
  for (const CutPiece& cut : pieces) cut_piece(cut, job_weights, sources[cut.whole.piece->source.get()], jobs);
  return join_small_jobs(std::move(jobs), job_weights);
}

std::vector<io::ByteRange> job_ranges(const Job& job) {
  std::vector<io::ByteRange> ranges;
  for (const Task& task : job) {
    std::ranges::move(source_ranges(*task.piece->source, task.span), std::back_inserter(ranges));
  }
  return ranges;
}

}  // namespace togguf::pipeline
