#include "tests/support/scratch.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

namespace togguf::test {

Scratch::Scratch() {
  std::string name = std::filesystem::temp_directory_path() / "togguf-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw SystemError(name, "create");
  path_ = name;
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Path Scratch::write(const Path& name, std::string_view bytes) const {
  Path file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << bytes;
  return file;
}

std::string contents(const Path& file) {
  std::ostringstream bytes;
  bytes << std::ifstream(file, std::ios::binary).rdbuf();
  return bytes.str();
}

std::vector<std::string> texts_of(const Notices& notices) {
  std::vector<std::string> texts;
  texts.reserve(notices.size());
  for (const Notice& notice : notices) texts.push_back(notice.text);
  return texts;
}

}  // namespace togguf::test
