#include "io/store/named_text.h"

#include <array>
#include <cstdio>
#include <memory>

#include "base/text.h"
#include "io/os/file.h"

namespace togguf::io {

std::string read_named_text(const Path& path, uint64_t limit) {
  std::error_code left_to_open;
  if (!std::filesystem::is_other(path, left_to_open)) return read_text(path, limit);
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream(std::fopen(path.c_str(), "re"), std::fclose);
  if (!stream) throw SystemError(path, "open");
  std::string bytes;
  std::array<char, 4096> chunk = {};
  while (const size_t count = std::fread(chunk.data(), 1, chunk.size(), stream.get())) {
    bytes.append(chunk.data(), count);
    if (bytes.size() > limit) throw InputError(path, "has more than the limit of {}", format_bytes(limit));
  }
  if (std::ferror(stream.get()) != 0) throw SystemError(path, "read");
  return as_python_text(std::move(bytes));
}

}  // namespace togguf::io
