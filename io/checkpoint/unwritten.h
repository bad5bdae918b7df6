#pragma once

#include <vector>

#include "io/checkpoint/stored_tensor.h"

namespace togguf::io {

// A download that took its full size at once and then stopped has a sound header, some weights, and holes or zeros.
// A matrix may really be zero, so this only gives notices. It looks at each file's holes and at its last matrix.
void notice_unwritten_parts(const std::vector<StoredTensor>& tensors, Notices& notices);

// A vocabulary's padding and unused tokens are often zero.
bool may_hold_zero_rows(std::string_view tensor_name);

}  // namespace togguf::io
