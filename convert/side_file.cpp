#include "convert/side_file.h"

#include <algorithm>

#include "io/gguf/gguf.h"
#include "io/os/lock.h"

namespace togguf::convert {

void SideFile::require_safe(const io::OutputGuard& guard) const {
  const io::InputLog::Pause looking_at_an_output;
  if (io::is_gguf(path)) throw UsageError("{} is a GGUF, which would be replaced", path.string());
  guard.require_unread(path);
  if (!exists(path)) return;
  const io::File file = io::File::open_to_read(path);
  if (file.read_at(0, std::min<uint64_t>(file.size(), own_start.size())) != own_start) guard.require_safe(path);
}

void SideFile::write(std::string_view text, const io::OutputGuard& guard) const {
  require_safe(guard);
  const Path target = weakly_canonical(absolute(path));  // so that a link stays a link
  const io::Lock lock(target);                           // every part of a cluster saves the same recipe
  io::replace_file(target, text);
}

}  // namespace togguf::convert
