#include "cli/side_file.h"

#include <algorithm>

#include "io/gguf/gguf.h"
#include "io/os/lock.h"
#include "pipeline/output/output_checks.h"

namespace togguf::cli {

SideFile::SideFile(const Path& path, const Path& source, std::string_view own_start) {
  if (exists(path) && !is_regular_file(path)) throw InputError(path, "is a folder or a device; name a file");
  if (io::is_gguf(path)) throw UsageError("{} is a GGUF, which would be replaced", path.string());
  const auto is_own = [&] {
    const io::File file = io::File::open_to_read(path);
    return file.read_at(0, std::min<uint64_t>(file.size(), own_start.size())) == own_start;
  };
  if (!exists(path) || !is_own()) pipeline::require_safe_output({.source = source}, path);
  path_ = weakly_canonical(absolute(path));  // so that a link stays a link
}

void SideFile::write(std::string_view text) const {
  const io::Lock lock(path_);  // every part of a cluster saves the same recipe
  io::replace_file(path_, text);
}

}  // namespace togguf::cli
