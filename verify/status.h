#pragma once

#include "togguf/verify.h"

namespace togguf::verify {

using Status = CheckStatus;

}  // namespace togguf::verify
