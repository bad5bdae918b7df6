#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace togguf::verify {

// The tensors that llama.cpp needs for an architecture, as rules between spaces. "a|b" needs either tensor, and "c>a"
// needs a where there is c. ".weight" is left off.
struct TensorRules {
  std::string model;
  std::string layer;
};

std::optional<TensorRules> tensor_rules(std::string_view architecture);

}  // namespace togguf::verify
