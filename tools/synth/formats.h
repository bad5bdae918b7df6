#pragma once

#include <string_view>
#include <vector>

#include "io/checkpoint/stored_tensor.h"
#include "togguf/synth.h"
#include "tools/synth/noise.h"

namespace togguf::tools {

// How one producer stores a matrix of 8-bit or 4-bit floats. Names are endings, after the module's name.
struct SynthFormat {
  SynthShape about;
  std::string_view config;  // quantization_config
  std::string_view codes_name = ".weight";
  io::Dtype codes = io::Dtype::F8_E4M3;  // any other holds two codes of 4 bits
  std::string_view scales_name = ".weight_scale";
  io::Dtype scales = io::Dtype::F32;
  Noise scale_noise = Noise::fp8_scales;
  uint64_t block_rows = 1;  // 0 for the whole matrix
  uint64_t block_columns = 32;
  std::string_view global_name;
  float global = 0;
};

std::vector<SynthShape> synth_formats();
// Refuses an unknown name.
const SynthFormat& synth_format(std::string_view name);

}  // namespace togguf::tools
