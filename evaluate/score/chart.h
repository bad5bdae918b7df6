#pragma once

#include <string_view>

#include "togguf/score.h"

namespace togguf::evaluate {

inline constexpr std::string_view kChartStart = R"(<svg xmlns="http://www.w3.org/2000/svg" class="togguf-score")";

// Each file's size against its mean divergence, with a bar for the error. A line joins the files that no smaller one
// beats. Points are labelled by type, or by file name where the type is missing or repeats.
std::string chart_svg(const ScoreReport& report);

}  // namespace togguf::evaluate
