#pragma once

#include "togguf/calibrate.h"

namespace togguf::evaluate {

CalibrateReport run_calibration(const CalibrateOptions& options, const Observer& observer);

}  // namespace togguf::evaluate
