#include "base/shape.h"

namespace togguf {

std::string to_string(const Shape& shape) {
  std::string text;
  for (const uint64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

}  // namespace togguf
