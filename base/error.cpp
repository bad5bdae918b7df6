#include "base/error.h"

#include <system_error>

#include "base/text.h"

namespace togguf {
namespace {

Code code_of_errno(int number) {
  if (number == ENOENT) return {"not-found"};
  if (number == EACCES || number == EPERM || number == EROFS) return {"permission-denied"};
  if (number == ENOSPC || number == EDQUOT || number == EFBIG) return {"no-space"};
  return {"system-call"};
}

}  // namespace

// A NUL in a name from a file would end what() before the cause.
Error::Error(ErrorKind kind, Code code, std::string_view message)
    : Failure(kind, code.name, replace_all(message, {"\0", 1}, "\\0")) {}

Error::Error(ErrorKind kind, Code code, fmt::string_view format, fmt::format_args args)
    : Error(kind, code, fmt::vformat(format, args)) {}

std::string InputError::about(const Path& path, fmt::string_view format, fmt::format_args args) {
  return path.string() + ": " + fmt::vformat(format, args);
}

SystemError::SystemError(const Path& path, std::string_view action, int number)
    : Error(ErrorKind::system, code_of_errno(number),
            fmt::format("{}: cannot {}: {}", path.string(), action, std::generic_category().message(number))),
      number_(number) {}

}  // namespace togguf
