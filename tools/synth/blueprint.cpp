#include "tools/synth/blueprint.h"

#include <bit>

namespace togguf::tools {
namespace {

void add_in_format(Blueprint& model, const std::string& stem, uint64_t outputs, uint64_t inputs) {
  const SynthFormat& format = *model.format;
  const auto named = [&](std::string_view ending) { return stem + std::string(ending); };
  const bool is_fp8 = format.codes == io::Dtype::F8_E4M3;
  model.tensors.push_back({{named(format.codes_name), format.codes, {outputs, is_fp8 ? inputs : inputs / 2}},
                           is_fp8 ? Noise::fp8_codes : Noise::mxfp4_codes});
  const Shape grid = format.block_rows == 0
                         ? Shape{}
                         : Shape{divide_up(outputs, format.block_rows), divide_up(inputs, format.block_columns)};
  model.tensors.push_back({{named(format.scales_name), format.scales, grid}, format.scale_noise});
  if (format.global_name.empty()) return;
  model.tensors.push_back(
      {.entry = {named(format.global_name), io::Dtype::F32, {1}}, .exact = {std::bit_cast<int32_t>(format.global)}});
}

}  // namespace

void Blueprint::add(std::string name, Shape shape, Noise noise) {
  weights += element_count(shape);
  const io::Dtype dtype = noise == Noise::biases ? io::Dtype::F32 : io::Dtype::BF16;
  tensors.push_back({{std::move(name), dtype, std::move(shape)}, noise});
}

void Blueprint::add_linear(const std::string& stem, uint64_t outputs, uint64_t inputs, Storage as) {
  using enum io::Dtype;
  const std::string name = stem + ".weight";
  if (as == Storage::bf16) return add(name, {outputs, inputs});
  weights += outputs * inputs;
  if (as == Storage::chosen_format) {
    add_in_format(*this, stem, outputs, inputs);
  } else if (as == Storage::fp8) {
    tensors.push_back({{name, F8_E4M3, {outputs, inputs}}, Noise::fp8_codes});
    tensors.push_back(
        {{name + "_scale_inv", F32, {divide_up(outputs, 128), divide_up(inputs, 128)}}, Noise::fp8_scales});
  } else {
    tensors.push_back({{name + "_packed", I32, {outputs, inputs / 8}}, Noise::int4_codes});
    tensors.push_back({{name + "_scale", BF16, {outputs, inputs / 32}}, Noise::int4_scales});
    tensors.push_back(
        {.entry = {name + "_shape", I32, {2}}, .exact = {static_cast<int32_t>(outputs), static_cast<int32_t>(inputs)}});
  }
}

void Blueprint::add_fused_experts(const std::string& name, uint64_t outputs, uint64_t inputs) {
  if (storage == Storage::bf16) return add(name, {experts, inputs, outputs});
  weights += experts * outputs * inputs;
  tensors.push_back({{name + "_blocks", io::Dtype::U8, {experts, outputs, inputs / 32, 16}}, Noise::mxfp4_codes});
  tensors.push_back({{name + "_scales", io::Dtype::U8, {experts, outputs, inputs / 32}}, Noise::mxfp4_scales});
}

uint64_t Blueprint::bytes() const {
  uint64_t total = 0;
  for (const BlueprintTensor& tensor : tensors) total += tensor.entry.bytes();
  return total;
}

}  // namespace togguf::tools
