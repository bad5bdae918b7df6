#include "simd/target.h"

#include <hwy/targets.h>

namespace togguf::simd {

std::string_view target_name() { return hwy::TargetName(hwy::SupportedAndGeneratedTargets().front()); }

}  // namespace togguf::simd
