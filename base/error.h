#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "togguf/error.h"

// Messages name no flag of togguf's: a front end adds the hint that goes with the code (cli/hints.cpp).
namespace togguf {

using Path = std::filesystem::path;

// For an error that a caller can act on, in place of its kind's general code.
struct Code {
  const char* name;
};

// Bad input, where no one file is at fault.
class Error : public Failure {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : Error(ErrorKind::input, {"bad-input"}, format, fmt::make_format_args(args...)) {}
  template <typename... Args>
  Error(Code code, fmt::format_string<Args...> format, Args&&... args)
      : Error(ErrorKind::input, code, format, fmt::make_format_args(args...)) {}
  Error(ErrorKind kind, Code code, std::string_view message);

  // The same error with more said after it.
  Error followed_by(std::string_view more) const { return {kind(), {code()}, what() + std::string(more)}; }
  Error with(Code other) const { return {kind(), other, what()}; }

 protected:
  Error(ErrorKind kind, Code code, fmt::string_view format, fmt::format_args args);
};

// Says which file, what was found against what was expected, and what to do next.
class InputError : public Error {
 public:
  template <typename... Args>
  InputError(const Path& path, fmt::format_string<Args...> format, Args&&... args)
      : InputError(Code{"bad-input"}, path, format, std::forward<Args>(args)...) {}
  template <typename... Args>
  InputError(Code code, const Path& path, fmt::format_string<Args...> format, Args&&... args)
      : Error(ErrorKind::input, code, about(path, format, fmt::make_format_args(args...))) {}

 private:
  static std::string about(const Path& path, fmt::string_view format, fmt::format_args args);
};

// A failed system call: "PATH: cannot ACTION: reason". Its code tells the common reasons apart.
class SystemError : public Error {
 public:
  SystemError(const Path& path, std::string_view action, int number = errno);

  int number() const { return number_; }

 private:
  int number_;
};

class UsageError : public Error {
 public:
  template <typename... Args>
  explicit UsageError(fmt::format_string<Args...> format, Args&&... args)
      : Error(ErrorKind::usage, {"bad-usage"}, format, fmt::make_format_args(args...)) {}
  template <typename... Args>
  UsageError(Code code, fmt::format_string<Args...> format, Args&&... args)
      : Error(ErrorKind::usage, code, format, fmt::make_format_args(args...)) {}
};

class Interrupted : public Error {
 public:
  Interrupted() : Error(ErrorKind::interrupted, {"interrupted"}, "interrupted") {}
};

}  // namespace togguf
