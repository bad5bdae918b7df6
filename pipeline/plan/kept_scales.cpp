#include "pipeline/plan/kept_scales.h"

#include <algorithm>
#include <string>
#include <utility>

#include "families/scale_tensors.h"
#include "tensor/plain_values.h"
#include "tensor/separate_scales.h"

namespace togguf::pipeline {
namespace {

// Gemma 4 has learned a scale for each expert, and stores it under the same name.
View times_learned_scales(const View& scales, const View& learned) {
  std::vector<View> products;
  for (const double factor : read_plain_values(learned.expect(scales.shape()))) {
    products.push_back(scales.slice(0, products.size(), 1).times(static_cast<float>(factor)));
  }
  return View::concat(products);
}

}  // namespace

std::vector<size_t> tensors_with_kept_scales(std::span<const quant::TensorFacts> facts,
                                             std::span<const TensorType> types) {
  std::vector<size_t> kept;
  for (size_t i = 0; i < facts.size(); ++i) {
    const TensorType type = types[i];
    if (type == facts[i].released_type && type == facts[i].native_type && type != TensorType::MXFP4) kept.push_back(i);
  }
  return kept;
}

void keep_scales(Plan& plan, size_t first, std::span<const size_t> kept, Metadata& metadata) {
  std::vector<std::string> wide_input;
  for (const size_t index : kept) {
    PlannedTensor& tensor = plan.tensors[first + index];
    SeparateScales parts = separate_scales(tensor.view).value();
    tensor.view = std::move(parts.codes);
    if (parts.type == TensorType::NVFP4 && !parts.quantizes_input) wide_input.push_back(tensor.name);

    std::string name = families::scale_name(tensor.name);
    const std::span<PlannedTensor> model = std::span(plan.tensors).subspan(first);
    if (const auto learned = std::ranges::find(model, name, &PlannedTensor::name); learned != model.end()) {
      learned->view = times_learned_scales(parts.scales, learned->view);
    } else {
      plan.tensors.push_back({.name = std::move(name), .view = std::move(parts.scales)});
    }
  }
  if (wide_input.empty()) return;
  metadata.set(families::kTensorNamesKey, wide_input);
  metadata.set(families::kFourBitInputKey, std::vector<bool>(wide_input.size(), false));
}

}  // namespace togguf::pipeline
