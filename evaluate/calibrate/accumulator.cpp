#include "evaluate/calibrate/accumulator.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <atomic>
#include <new>

#include "quant/importance/moments_layout.h"
#include "simd/moments.h"

// An input's first block holds doubles: each matrix's sums of squares, and then each one's count. A block for each span
// of each sum of outer products follows.
namespace togguf::evaluate {
namespace {

// Threads meet once for this many packs.
constexpr size_t kPacksAtOnce = 4;

uint64_t diagonal_size(const PlannedInput& input) { return input.matrices * (input.columns + 1); }

uint64_t lane_size(uint64_t width) { return simd::moments_size(width) + kPacksAtOnce * simd::pack_size(width); }

// A lane works on one sum at a time. A narrow sum cannot keep many threads busy, so several go side by side.
uint64_t lane_count(const PlannedInput& input, uint64_t span, uint64_t allowed_bytes, unsigned threads) {
  const uint64_t fitting = allowed_bytes / sizeof(float) / lane_size(std::min(input.columns, span));
  return std::clamp<uint64_t>(std::min(fitting, input.sum_count() * divide_up(input.columns, span)), 1, threads);
}

// One at a time, since they differ in size.
void for_each_index(size_t count, const std::function<void(size_t)>& work) {
  tbb::parallel_for(size_t{0}, count, work, tbb::simple_partitioner());
}

}  // namespace

std::vector<uint64_t> Accumulator::block_bytes(const StatisticsPlan& plan) {
  std::vector<uint64_t> sizes;
  for (const PlannedInput& input : plan.inputs) {
    sizes.push_back(diagonal_size(input) * sizeof(double));
    for (uint64_t sum = 0; sum < input.sum_count(); ++sum) {
      for (uint64_t first = 0; first < input.columns; first += plan.span) {
        sizes.push_back(simd::moments_size(quant::span_width(input.columns, plan.span, first)) * sizeof(float));
      }
    }
  }
  return sizes;
}

uint64_t Accumulator::memory_bytes(const StatisticsPlan& plan, uint64_t allowed, unsigned threads) {
  uint64_t diagonals = 0;
  uint64_t floats = 0;
  for (const PlannedInput& input : plan.inputs) {
    diagonals = std::max(diagonals, diagonal_size(input) * sizeof(double));
    if (input.moments == Moments::none) continue;
    const uint64_t width = std::min<uint64_t>(input.columns, plan.span);
    floats = std::max(floats, lane_count(input, plan.span, allowed, threads) * lane_size(width));
  }
  return diagonals + floats * sizeof(float);
}

Accumulator::Accumulator(const StatisticsPlan& plan, SumFile& sums, uint64_t allowed_bytes, unsigned threads)
    : plan_(plan), sums_(sums), allowed_bytes_(allowed_bytes), threads_(threads) {
  size_t block = 0;
  for (const PlannedInput& input : plan.inputs) {
    inputs_[input.tensors.front()] = first_blocks_.size();
    first_blocks_.push_back(block);
    block += 1 + input.sum_count() * divide_up(input.columns, plan.span);
  }
}

size_t Accumulator::block_of(size_t input, uint64_t sum, uint64_t first) const {
  return first_blocks_[input] + 1 + sum * divide_up(plan_.inputs[input].columns, plan_.span) + first / plan_.span;
}

float* Accumulator::buffer(size_t floats) {
  if (floats > buffer_size_) {
    buffer_.reset();
    buffer_ = hwy::AllocateAligned<float>(floats);
    if (!buffer_) throw std::bad_alloc();
    buffer_size_ = floats;
  }
  return buffer_.get();
}

void Accumulator::add(const std::string& tensor, const Activations& activations) {
  const size_t index = inputs_.at(tensor);
  const PlannedInput& input = plan_.inputs[index];
  if (activations.columns != input.columns) {
    throw Error("{} has rows of {}, but llama.cpp multiplies it with {}", tensor, input.columns, activations.columns);
  }
  // Every row goes to equally many matrices, so the pooled correlations need it only once.
  std::vector<Vectors> pooled(1, Vectors(activations.count));
  std::vector<Vectors> by_matrix(input.matrices);
  const size_t uses = activations.matrices.size() / std::max<size_t>(activations.count, 1);
  for (size_t row = 0; row < activations.count; ++row) {
    pooled[0][row] = activations.rows + row * input.columns;
    for (const int32_t matrix : activations.matrices.subspan(row * uses, uses)) {
      if (static_cast<uint64_t>(matrix) >= input.matrices) {
        throw Error("{} has {} matrices, but llama.cpp uses number {}", tensor, input.matrices, matrix);
      }
      by_matrix[matrix].push_back(pooled[0][row]);
    }
  }
  add_diagonal(index, by_matrix);
  if (input.moments == Moments::none) return;

  const std::vector<Vectors>& by_sum = input.moments == Moments::each ? by_matrix : pooled;
  const uint64_t spans = divide_up(input.columns, plan_.span);
  const uint64_t lanes = lane_count(input, plan_.span, allowed_bytes_, threads_);
  const uint64_t size = lane_size(std::min<uint64_t>(input.columns, plan_.span));
  float* const memory = buffer(lanes * size);
  std::atomic<uint64_t> next = 0;
  for_each_index(lanes, [&](size_t lane) {
    for (uint64_t task = next++; task < by_sum.size() * spans; task = next++) {
      const uint64_t first = task % spans * plan_.span;
      add_moments(block_of(index, task / spans, first), by_sum[task / spans], first,
                  quant::span_width(input.columns, plan_.span, first), memory + lane * size);
    }
  });
}

void Accumulator::add_diagonal(size_t input, const std::vector<Vectors>& by_matrix) {
  const PlannedInput& planned = plan_.inputs[input];
  std::vector<double> sums(diagonal_size(planned));
  sums_.read(first_blocks_[input], std::as_writable_bytes(std::span(sums)));
  for_each_index(planned.matrices, [&](size_t matrix) {
    const std::span<double> squares = std::span(sums).subspan(matrix * planned.columns, planned.columns);
    if (!simd::add_squares(by_matrix[matrix], squares)) {
      throw Error(Code{"not-finite"}, "the input of {} is not finite; the model is damaged, or its type overflows",
                  planned.tensors.front());
    }
    sums[planned.matrices * planned.columns + matrix] += static_cast<double>(by_matrix[matrix].size());
  });
  sums_.write(first_blocks_[input], std::as_bytes(std::span(sums)));
}

void Accumulator::add_moments(size_t block, const Vectors& vectors, uint64_t first, uint64_t width, float* lane) {
  if (vectors.empty()) return;
  const std::span<float> sums(lane, simd::moments_size(width));
  sums_.read(block, std::as_writable_bytes(sums));
  for (std::span<const float* const> rest = vectors; !rest.empty();) {
    const auto some = rest.first(std::min(rest.size(), kPacksAtOnce * simd::kPackVectors));
    rest = rest.subspan(some.size());
    const size_t packs = divide_up(some.size(), simd::kPackVectors);
    const auto count_in = [&](size_t pack) {
      return std::min(simd::kPackVectors, some.size() - pack * simd::kPackVectors);
    };
    const auto place_of = [&](size_t pack) { return lane + sums.size() + pack * simd::pack_size(width); };
    for_each_index(packs, [&](size_t pack) {
      simd::pack_vectors(some.subspan(pack * simd::kPackVectors, count_in(pack)), first, width, place_of(pack));
    });
    for_each_index(simd::stripe_count(width), [&](size_t stripe) {
      for (size_t pack = 0; pack < packs; ++pack) {
        simd::add_outer_products(place_of(pack), count_in(pack), width, stripe, sums.data());
      }
    });
  }
  sums_.write(block, std::as_bytes(sums));
}

Accumulator::Diagonal Accumulator::diagonal(size_t input) const {
  std::vector<double> sums(diagonal_size(plan_.inputs[input]));
  sums_.read(first_blocks_[input], std::as_writable_bytes(std::span(sums)));
  const auto counts = sums.end() - static_cast<ptrdiff_t>(plan_.inputs[input].matrices);
  return {{sums.begin(), counts}, {counts, sums.end()}};
}

std::string Accumulator::correlations(size_t input, std::optional<uint64_t> matrix, uint64_t first) {
  const uint64_t width = quant::span_width(plan_.inputs[input].columns, plan_.span, first);
  const uint64_t count = matrix ? 1 : plan_.inputs[input].sum_count();
  const size_t size = simd::moments_size(width);
  float* const sums = buffer(count > 1 ? 2 * size : size);
  sums_.read(block_of(input, matrix.value_or(0), first), std::as_writable_bytes(std::span(sums, size)));
  for (uint64_t sum = 1; sum < count; ++sum) {
    const std::span<float> more(sums + size, size);
    sums_.read(block_of(input, sum, first), std::as_writable_bytes(more));
    simd::add_floats(more, sums);
  }
  std::string halves(2 * quant::triangle_size(width), '\0');
  simd::write_correlations(sums, width, reinterpret_cast<std::byte*>(halves.data()));
  return halves;
}

}  // namespace togguf::evaluate
