#pragma once

#include "togguf/score.h"

namespace togguf::evaluate {

ScoreReport run_scoring(const ScoreOptions& options, const Observer& observer);

}  // namespace togguf::evaluate
