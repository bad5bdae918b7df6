#pragma once

#include "togguf/verify.h"

namespace togguf::verify {

std::string report_json(const VerifyReport& report);

}  // namespace togguf::verify
