#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace togguf::test {

// A new folder that is removed with its contents.
class Scratch {
 public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  const Path& path() const { return path_; }
  Path operator/(const Path& name) const { return path_ / name; }

  // Makes the folders on the way too.
  Path write(const Path& name, std::string_view bytes) const;

 private:
  Path path_;
};

std::string contents(const Path& file);

std::vector<std::string> texts_of(const Notices& notices);

// "MESSAGE [CODE]" of the togguf::Error that `action` throws, or "" if it throws none.
template <typename Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return fmt::format("{} [{}]", error.what(), error.code());
  }
  return "";
}

}  // namespace togguf::test
