#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/view.h"
#include "tests/support/scratch.h"
#include "tests/support/weights.h"

namespace togguf::test {

using Views = std::map<std::string, View, std::less<>>;

// Stores the weights and joins them. `scheme` is the JSON of a quantization_config, or empty.
Views joined(const Scratch& scratch, const std::vector<Weight>& weights, std::string_view scheme = "");

// A quantization_config of compressed-tensors, whose weights have `settings`.
std::string compressed_scheme(std::string_view format, std::string_view settings);

// Checks the view, and transposed, interleaved and cut forms of it, against its row-major `values`. Reads start and
// end at random places, and have only the bytes that source_ranges() names.
void expect_values_through_views(const View& view, const std::vector<float>& values);

}  // namespace togguf::test
