#pragma once

#include <new>

#include "base/error.h"
#include "io/store/remote/remote.h"

namespace togguf {

// Gives the standard library's exceptions a kind and a code too. Each call looks its remote sources up anew.
template <typename Work>
auto with_failures_only(const Work& work) {
  const io::RemoteScope remote;
  try {
    return work();
  } catch (const std::filesystem::filesystem_error& error) {
    throw SystemError(error.path1(), "use it", error.code().value());
  } catch (const std::bad_alloc&) {
    throw Error(ErrorKind::system, {"out-of-memory"}, "out of memory");
  }
}

}  // namespace togguf
