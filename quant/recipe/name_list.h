#pragma once

#include <cstdint>
#include <string>
#include <vector>

// Lists for notices, which stay short for a model of a thousand tensors.
namespace togguf::quant {

// "0-2,5" for the ascending numbers 0, 1, 2 and 5.
std::string list_numbers(const std::vector<uint64_t>& numbers);

// Every name, those that differ only in their layer together: "output.weight, blk.{0-2,5}.attn_q.weight".
std::string list_names(const std::vector<std::string>& names);

}  // namespace togguf::quant
