#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#define TOGGUF_API __attribute__((visibility("default")))

namespace togguf {

enum class ErrorKind {
  usage,        // options that make no sense, whatever the files hold
  input,        // a file that is damaged, or that togguf cannot convert
  system,       // the machine refused something
  interrupted,  // the caller asked for a stop
};

// what() names the file, tensor or key, and the cause. It may quote a file's text unescaped.
class TOGGUF_API Failure : public std::runtime_error {
 public:
  // `code` is a literal.
  Failure(ErrorKind kind, const char* code, const std::string& message)
      : std::runtime_error(message), kind_(kind), code_(code) {}

  ErrorKind kind() const { return kind_; }
  // Such as "needs-imatrix". Codes stay the same in later releases; messages may not.
  const char* code() const { return code_; }

 private:
  ErrorKind kind_;
  const char* code_;
};

// What the user should know although the work goes on.
struct Notice {
  std::string code;  // as stable as a Failure's
  std::string text;

  bool operator==(const Notice& other) const { return code == other.code && text == other.text; }
};

using Notices = std::vector<Notice>;

}  // namespace togguf
