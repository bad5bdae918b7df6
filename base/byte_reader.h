#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "base/error.h"

namespace togguf {

// Takes little-endian fields off the front of bytes in memory. Its arguments must outlive it.
class ByteReader {
 public:
  // `subject` names the bytes in errors.
  ByteReader(std::string_view bytes, const Path& file, std::string_view subject)
      : rest_(bytes), file_(file), subject_(subject) {}

  std::string_view rest() const { return rest_; }

  std::string_view bytes(uint64_t count) {
    if (count > rest_.size()) throw damaged("it ends early");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <typename T>
  T number() {
    T value;
    const std::string_view field = bytes(sizeof value);
    std::memcpy(&value, field.data(), field.size());
    return value;
  }

  InputError damaged(std::string_view cause) const { return {file_, "{} is damaged: {}", subject_, cause}; }

 private:
  std::string_view rest_;
  const Path& file_;
  std::string_view subject_;
};

}  // namespace togguf
