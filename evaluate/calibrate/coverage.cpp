#include "evaluate/calibrate/coverage.h"

#include <algorithm>
#include <set>

#include "quant/recipe/tensor_roles.h"

namespace togguf::evaluate {

std::vector<CalibratedTensor> calibrated_tensors(const StatisticsPlan& plan, const Accumulator* sums) {
  constexpr const char* kMomentNames[] = {"none", "pooled", "each"};
  std::vector<CalibratedTensor> tensors;
  for (size_t index = 0; index < plan.inputs.size(); ++index) {
    const PlannedInput& input = plan.inputs[index];
    const std::vector<float> counts =
        input.routed && sums != nullptr ? sums->diagonal(index).counts : std::vector<float>();
    for (const std::string& name : input.tensors) {
      const bool borrows = input.moments != Moments::none && name != input.tensors.front();
      tensors.push_back({name, input.columns, input.matrices, kMomentNames[static_cast<size_t>(input.moments)],
                         borrows ? input.tensors.front() : "", std::vector<uint64_t>(counts.begin(), counts.end())});
    }
  }
  std::ranges::sort(tensors, quant::comes_before, &CalibratedTensor::name);
  return tensors;
}

Notices tensors_not_run(const StatisticsPlan& plan, const std::vector<ModelTensorFacts>& tensors) {
  const std::vector<std::string> names = unplanned_tensors(plan, tensors);
  if (names.empty()) return {};
  const std::string more = names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "";
  return {{"tensors-not-run",
           fmt::format("there are no statistics for {}{}, which this llama.cpp does not run", names.front(), more)}};
}

Notices experts_not_seen(const std::vector<CalibratedTensor>& tensors) {
  std::set<std::pair<uint32_t, size_t>> unseen;
  for (const CalibratedTensor& tensor : tensors) {
    for (size_t expert = 0; expert < tensor.expert_tokens.size(); ++expert) {
      if (tensor.expert_tokens[expert] == 0) unseen.emplace(quant::layer_of(tensor.name).value_or(0), expert);
    }
  }
  if (unseen.empty()) return {};
  return {{"experts-unseen",
           fmt::format(
               "{} of the experts saw no token, such as number {} of layer {}; longer or more varied text reaches more",
               unseen.size(), unseen.begin()->second, unseen.begin()->first)}};
}

}  // namespace togguf::evaluate
