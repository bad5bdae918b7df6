#pragma once

#include <vector>

#include "tensor/view.h"

namespace togguf {

// The values of a small view, for a family that must compute with them. The view must be one unquantized piece. Its
// scalar steps are not applied.
std::vector<double> read_plain_values(const View& view);

bool is_all_zero(const View& view);

}  // namespace togguf
