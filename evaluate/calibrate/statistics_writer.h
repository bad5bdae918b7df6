#pragma once

#include "evaluate/calibrate/accumulator.h"
#include "io/gguf/gguf.h"

namespace togguf::evaluate {

// What llama-imatrix records of its text.
struct TextRecord {
  std::vector<std::string> datasets;
  uint32_t chunk_count = 0;
  uint32_t chunk_size = 0;
};

// llama-imatrix's GGUF, with the second moments of quant/importance/moments_layout.h or without.
class StatisticsWriter {
 public:
  // The plan must outlive it.
  StatisticsWriter(const StatisticsPlan& plan, const TextRecord& text, bool with_moments);

  uint64_t size() const { return header_.size() + data_size_; }
  // The caller holds the lock on `path`.
  void write(const Path& path, Accumulator& sums, const pipeline::StreamOptions& stream) const;

 private:
  enum class Content { squares, counts, pooled_correlations, each_matrix_correlations };
  struct Entry {
    size_t input;
    Content content;
  };

  void add(const std::string& name, Shape shape, Entry entry);

  const StatisticsPlan& plan_;
  std::vector<io::GgufTensor> tensors_;
  std::vector<Entry> entries_;  // for each of those
  uint64_t data_size_ = 0;
  std::string header_;
};

}  // namespace togguf::evaluate
