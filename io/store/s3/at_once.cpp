#include "io/store/s3/at_once.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <vector>

#include "io/store/http/retry.h"

namespace togguf::io::s3 {

void at_once(size_t count, size_t threads, const std::function<void(size_t index)>& request) {
  std::atomic<size_t> next = 0;
  std::atomic<bool> has_failed = false;
  std::exception_ptr first_error;
  http::StopScope::Flags flags = http::StopScope::flags();
  flags.push_back(&has_failed);
  const auto work = [&] {
    try {
      const http::StopScope scope(flags);
      for (size_t index = next++; index < count && !has_failed; index = next++) request(index);
    } catch (...) {
      if (!has_failed.exchange(true)) first_error = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> helpers;
    while (helpers.size() + 1 < std::min(count, threads)) helpers.emplace_back(work);
    work();
  }
  if (first_error) std::rethrow_exception(first_error);
}

}  // namespace togguf::io::s3
