#pragma once

#include "togguf/calibrate.h"
#include "togguf/score.h"

namespace togguf::evaluate {

std::string report_json(const CalibrateReport& report);
std::string report_json(const ScoreReport& report);

}  // namespace togguf::evaluate
