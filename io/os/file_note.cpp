#include "io/os/file_note.h"

#include <sys/xattr.h>

#include <algorithm>

namespace togguf::io {
namespace {

constexpr const char* kNoteAttribute = "user.togguf";

}  // namespace

bool attach_note(const Path& path, std::string_view text) {
  // Some mounts accept attributes and drop them.
  return setxattr(path.c_str(), kNoteAttribute, text.data(), text.size(), 0) == 0 && attached_note(path) == text;
}

std::string attached_note(const Path& path) {
  std::string text(1024, '\0');
  text.resize(std::max<ssize_t>(getxattr(path.c_str(), kNoteAttribute, text.data(), text.size()), 0));
  return text;
}

}  // namespace togguf::io
