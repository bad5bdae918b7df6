#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

namespace togguf {

using Path = std::filesystem::path;

// What the user should know although the work goes on. Only cli/ prints them.
using Notices = std::vector<std::string>;

// Bad input or environment: exit status 1. Messages may hold a file's text as it is; cli/ escapes it.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(message(format, fmt::make_format_args(args...))) {}

 private:
  static std::string message(fmt::string_view format, fmt::format_args args);
};

// Says which file, what was found against what was expected, and what to do next.
class InputError : public Error {
 public:
  template <typename... Args>
  InputError(const Path& path, fmt::format_string<Args...> format, Args&&... args)
      : Error("{}: {}", path.string(), fmt::format(format, std::forward<Args>(args)...)) {}
};

// A failed system call: "PATH: cannot ACTION: reason".
class SystemError : public Error {
 public:
  SystemError(const Path& path, std::string_view action, int code = errno)
      : Error("{}: cannot {}: {}", path.string(), action, std::generic_category().message(code)), code_(code) {}

  int code() const { return code_; }

 private:
  int code_;
};

// A wrong command line: exit status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

}  // namespace togguf
