#include "tools/synth/formats.h"

#include <string>

#include "base/text.h"

namespace togguf::tools {
namespace {

constexpr std::string_view kSynthBlockFp8 =
    R"({"quant_method": "fp8", "fmt": "e4m3", "scale_fmt": "ue8m0", "weight_block_size": [128, 128]})";
constexpr float kSynthGlobalScale = 4e-5F;

constexpr SynthFormat kSynthFormats[] = {
    {.about = {"nvfp4", "ModelOpt's"},
     .config = R"({"quant_method": "modelopt", "quant_algo": "NVFP4"})",
     .codes = io::Dtype::U8,
     .scales = io::Dtype::F8_E4M3,
     .scale_noise = Noise::nvfp4_scales,
     .block_columns = 16,
     .global_name = ".weight_scale_2",
     .global = kSynthGlobalScale},
    {.about = {"nvfp4-packed", "compressed-tensors'"},
     .config = R"({"quant_method": "compressed-tensors", "format": "nvfp4-pack-quantized", "config_groups": )"
               R"({"group_0": {"weights": {"type": "float", "num_bits": 4, "group_size": 16}}}})",
     .codes_name = ".weight_packed",
     .codes = io::Dtype::U8,
     .scales = io::Dtype::F8_E4M3,
     .scale_noise = Noise::nvfp4_scales,
     .block_columns = 16,
     .global_name = ".weight_global_scale",
     .global = 1 / kSynthGlobalScale},
    {.about = {"mxfp4", "DeepSeek V4's"},
     .config = kSynthBlockFp8,
     .codes = io::Dtype::I8,
     .scales_name = ".scale",
     .scales = io::Dtype::F8_E8M0,
     .scale_noise = Noise::mxfp4_scales},
    {.about = {"mxfp4-packed", "compressed-tensors'"},
     .config = R"({"quant_method": "compressed-tensors", "format": "mxfp4-pack-quantized", "config_groups": )"
               R"({"group_0": {"weights": {"type": "float", "num_bits": 4, "group_size": 32}}}})",
     .codes_name = ".weight_packed",
     .codes = io::Dtype::U8,
     .scales = io::Dtype::U8,
     .scale_noise = Noise::mxfp4_scales},
    {.about = {"mxfp8", "FP8 with an E8M0 scale for 32 weights"},
     .config = R"({"quant_method": "mxfp8", "weight_block_size": [1, 32]})",
     .scales_name = ".weight_scale_inv",
     .scales = io::Dtype::U8,
     .scale_noise = Noise::mxfp8_scales},
    {.about = {"fp8-e8m0", "FP8 with an E8M0 scale for 128 x 128"},
     .config = kSynthBlockFp8,
     .scales_name = ".scale",
     .scales = io::Dtype::F8_E8M0,
     .scale_noise = Noise::mxfp8_scales,
     .block_rows = 128,
     .block_columns = 128},
    {.about = {"fp8-tensor", "FP8 with one scale a matrix, as Mistral has it"},
     .config = R"({"quant_method": "fp8"})",
     .scales_name = ".qscale_weight",
     .block_rows = 0},
};

}  // namespace

std::vector<SynthShape> synth_formats() {
  std::vector<SynthShape> formats;
  for (const SynthFormat& format : kSynthFormats) formats.push_back(format.about);
  return formats;
}

const SynthFormat& synth_format(std::string_view name) {
  std::vector<std::string> names;
  for (const SynthFormat& format : kSynthFormats) {
    if (format.about.name == lower_case(name)) return format;
    names.emplace_back(format.about.name);
  }
  throw UsageError("there is no format named {}; choose from {}", name, join(names));
}

}  // namespace togguf::tools
