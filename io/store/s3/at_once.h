#pragma once

#include <cstddef>
#include <functional>

namespace togguf::io::s3 {

// Calls `request` with each number below `count`, on up to `threads` threads that stop when this one would. The first
// error stops the others, and is thrown once they have ended.
void at_once(size_t count, size_t threads, const std::function<void(size_t index)>& request);

}  // namespace togguf::io::s3
