#pragma once

#include "quant/codec.h"

namespace togguf::quant {

// The searches span a group's range, so a huge weight in a column of next to no importance would take the levels from
// its neighbours. This quantizes each such block of `out` again with that weight cut down, and keeps the better.
void retry_faint_outliers(const Codec& codec, const Rows& rows, std::byte* out);
void retry_faint_outliers(const Codec& codec, const Bf16Rows& rows, std::byte* out);

}  // namespace togguf::quant
