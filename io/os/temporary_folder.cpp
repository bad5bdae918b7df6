#include "io/os/temporary_folder.h"

#include <cstdlib>

namespace togguf::io {

TemporaryFolder::TemporaryFolder(const Path& parent) {
  std::string name = parent / "togguf-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw SystemError(parent, "make a folder in it");
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace togguf::io
