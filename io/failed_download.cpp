#include "io/failed_download.h"

#include <algorithm>

#include "io/text.h"

namespace togguf::io {

void refuse_failed_download(const File& file) {
  const std::string start = lower_case(file.read_at(0, std::min<uint64_t>(file.size(), 32)));
  if (start.empty()) throw InputError(file.path(), "is empty; download it again");
  if (start.find_first_not_of('\0') == std::string::npos) {
    throw InputError(file.path(), "starts with zeros, as an unfinished file does; download or write it again");
  }
  if (start.starts_with("version https://git-lfs")) {
    throw InputError(file.path(), "is a Git LFS pointer, not the file itself; run `git lfs pull`");
  }
  if (start.starts_with("<!doctype") || start.starts_with("<html") || start.starts_with("<?xml")) {
    throw InputError(file.path(),
                     "is a web page, not the file itself; log in if the model is gated, and download it again");
  }
}

}  // namespace togguf::io
