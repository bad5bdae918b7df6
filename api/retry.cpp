#include "togguf/retry.h"

#include <algorithm>
#include <string_view>

#include "io/store/http/retry.h"

namespace togguf {

// A source that has changed is not among them: one part's retry would not match the other parts' files.
bool retry_may_help(const Failure& failure) {
  constexpr std::string_view kPassing[] = {"system-call", "output-busy", "on-file-failed"};
  const std::string_view code = failure.code();
  return failure.kind() == ErrorKind::interrupted || io::http::is_passing(code) ||
         std::ranges::count(kPassing, code) > 0;
}

}  // namespace togguf
