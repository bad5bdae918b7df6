#pragma once

#include "togguf/verify.h"

namespace togguf::verify {

VerifyReport run_verification(const VerifyOptions& options, const Observer& observer);

}  // namespace togguf::verify
