#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "quant/importance/damping.h"
#include "quant/importance/summed_files.h"

namespace togguf::quant {

// The second moments of one input, which several tensors may share. They stay in their files. Thread-safe.
class Moments {
 public:
  // Each term's entry has correlations, and is the one that holds them. Refuses those that do not fit the shape.
  Moments(std::vector<SummedEntry::Term> terms, uint64_t columns, uint64_t matrices, Input input);

  // Which factor serves the matrix: its own, or else none for the one that all matrices share.
  using Choice = std::optional<uint64_t>;
  Choice choice_for(uint64_t matrix) const;
  bool has_own_factors() const { return has_own_factors_; }

  // Reads and factors. The result takes factor_bytes().
  Factor factor(Choice choice, ForEach for_each = for_each_in_turn) const;
  uint64_t factor_bytes() const;
  uint64_t widest_span() const { return std::min(span_, columns_); }

  // For a matrix with this importance, and the factor of its choice.
  Feedback feedback(Choice choice, const Factor& factor, std::span<const float> importance) const;

  // Of all that factor() reads. Reads it once.
  uint64_t digest(Choice choice) const;

 private:
  // The correlations that are factored are a sum of stored ones, each scaled on both sides by its gains.
  struct Addend {
    const io::File* file;
    uint64_t offset;
    std::vector<float> gains;
  };
  struct Blend {
    std::vector<Addend> addends;
    std::vector<float> importance;
  };
  struct LazyDigest {
    std::once_flag once;
    uint64_t value = 0;
  };

  bool holds(const ImatrixEntry& entry, Choice choice) const;
  uint64_t offset_of(const ImatrixEntry& entry, Choice choice) const;
  double tokens(Choice choice) const;
  float floor(Choice choice) const;
  std::vector<double> read_sums(const SummedEntry::Term& term, Choice choice) const;
  Blend blend_files(Choice choice) const;
  Blend blend(Choice choice) const;
  const Blend& pooled() const;
  void add_span(const Blend& blend, uint64_t first, SpanFactor& span, ForEach for_each) const;

  std::vector<SummedEntry::Term> terms_;
  uint64_t columns_;
  uint64_t matrices_;
  uint64_t span_;
  Input input_;
  bool has_own_factors_ = false;
  mutable std::once_flag pooled_once_;
  mutable Blend pooled_;
  mutable std::vector<LazyDigest> digests_;  // the shared factor's, then each matrix's
};

}  // namespace togguf::quant
