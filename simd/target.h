#pragma once

#include <string_view>

namespace togguf::simd {

// The instruction set that the kernels use on this CPU, as Highway names it: "AVX2", "AVX3", "NEON".
std::string_view target_name();

}  // namespace togguf::simd
