#include "io/store/file_digest.h"

#include <fcntl.h>

#include "base/sha256.h"
#include "io/os/file.h"

namespace togguf::io {

std::string sha256_of_file(const Path& path, const std::function<void()>& between_reads) {
  return sha256_of_file(File::open_to_read(path), between_reads);
}

std::string sha256_of_file(const File& file, const std::function<void()>& between_reads) {
  posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_SEQUENTIAL);
  std::vector<std::byte> buffer(size_t{1} << 20);
  Sha256 hash;
  for (uint64_t at = 0, size = file.size(); at < size; at += buffer.size()) {
    between_reads();
    const auto bytes = std::span(buffer).first(std::min<uint64_t>(buffer.size(), size - at));
    file.read_at(at, bytes);
    hash.add(bytes.data(), bytes.size());
  }
  return hash.finish();
}

}  // namespace togguf::io
