#pragma once

#include "evaluate/runner/runnable_model.h"
#include "evaluate/runner/runner.h"

namespace togguf::evaluate {

// Whose second moments are kept: nobody's, those of all of a tensor's matrices together, or also each matrix's own.
enum class Moments { none, pooled, each };

// What one or more tensors are multiplied with.
struct PlannedInput {
  std::vector<std::string> tensors;  // the first is watched, and holds the second moments
  uint64_t columns = 0;
  uint64_t matrices = 1;
  bool routed = false;
  Moments moments = Moments::none;

  // How many sums of outer products it has. Where each matrix has one, the pooled one is their total.
  uint64_t sum_count() const { return moments == Moments::each ? matrices : moments == Moments::pooled ? 1 : 0; }
};

struct StatisticsPlan {
  std::vector<PlannedInput> inputs;
  uint32_t span = 0;
};

struct StatisticsLimits {
  bool diagonal_only = false;
  uint32_t span = 0;
  uint64_t max_size = 0;
  std::optional<uint64_t> tokens = {};  // of all parts, if known
};

// Leaves out products with anything but these tensors.
StatisticsPlan plan_statistics(const std::vector<NamedProduct>& products, const std::vector<ModelTensorFacts>& tensors,
                               const StatisticsLimits& limits);

// What a rehearsal would show, going by the tensors' names and shapes.
Rehearsal expected_rehearsal(const Metadata& metadata, const std::vector<ModelTensorFacts>& tensors,
                             uint64_t chunk_tokens);

// The weight matrices that the plan lacks, but for tables whose rows are only looked up.
std::vector<std::string> unplanned_tensors(const StatisticsPlan& plan, const std::vector<ModelTensorFacts>& tensors);

}  // namespace togguf::evaluate
