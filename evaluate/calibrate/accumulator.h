#pragma once

#include <hwy/aligned_allocator.h>

#include <map>

#include "evaluate/calibrate/statistics_plan.h"
#include "evaluate/calibrate/sum_file.h"

namespace togguf::evaluate {

// Keeps a plan's statistics in a SumFile. It works on the threads of the caller's oneTBB arena, and the sums depend on
// neither their number nor the buffers' size.
class Accumulator {
 public:
  // What the SumFile must be made with.
  static std::vector<uint64_t> block_bytes(const StatisticsPlan& plan);
  // The most that it holds: about `allowed`, or what one sum needs if that is more.
  static uint64_t memory_bytes(const StatisticsPlan& plan, uint64_t allowed, unsigned threads);

  // The plan and the file must outlive it.
  Accumulator(const StatisticsPlan& plan, SumFile& sums, uint64_t allowed_bytes, unsigned threads);

  // `tensor` is the first of one of the plan's inputs. Refuses values that are not finite.
  void add(const std::string& tensor, const Activations& activations);

  struct Diagonal {
    std::vector<float> squares;  // [matrix][column]
    std::vector<float> counts;   // for each matrix
  };
  Diagonal diagonal(size_t input) const;
  // Of the span that starts at column `first`, in F16: one matrix's, or without one the pooled ones.
  std::string correlations(size_t input, std::optional<uint64_t> matrix, uint64_t first);

 private:
  using Vectors = std::vector<const float*>;

  size_t block_of(size_t input, uint64_t sum, uint64_t first) const;
  // It stays from one call to the next, because the first touch of a page is slow.
  float* buffer(size_t floats);
  void add_diagonal(size_t input, const std::vector<Vectors>& by_matrix);
  void add_moments(size_t block, const Vectors& vectors, uint64_t first, uint64_t width, float* lane);

  const StatisticsPlan& plan_;
  SumFile& sums_;
  std::map<std::string, size_t> inputs_;  // by their first tensors
  std::vector<size_t> first_blocks_;
  uint64_t allowed_bytes_;
  unsigned threads_;
  hwy::AlignedFreeUniquePtr<float[]> buffer_;
  size_t buffer_size_ = 0;
};

}  // namespace togguf::evaluate
