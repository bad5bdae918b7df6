#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace togguf::io::http {

// The faults that a retry may cure.
inline constexpr Code kNetworkTimeout{"network-timeout"};
inline constexpr Code kNetworkFailure{"network-failure"};  // no connection, a reset or a short body
inline constexpr Code kRateLimited{"rate-limited"};
inline constexpr Code kServerError{"server-error"};

bool is_passing(std::string_view code);

class PassingFault : public Error {
 public:
  // `wait_seconds` is what the server asked for.
  PassingFault(Code code, const std::string& subject, std::string_view cause, double wait_seconds = 0)
      : Error(ErrorKind::system, code, subject + ": " + std::string(cause)), wait_seconds_(wait_seconds) {}

  double wait_seconds() const { return wait_seconds_; }

 private:
  double wait_seconds_;
};

// From TOGGUF_HTTP_ATTEMPTS, TOGGUF_HTTP_TIMEOUT and TOGGUF_HTTP_BACKOFF.
struct Patience {
  unsigned attempts = 10;
  double timeout_seconds = 30;   // without a connection, or with next to no bytes
  double backoff_seconds = 0.2;  // doubled after each fault

  static Patience from_environment(const char* other_timeout_variable = nullptr);
};

// Calls `attempt` until it throws no PassingFault, with growing waits. The count starts over after an attempt for
// which `has_advanced` is true, so that a long transfer outlives any number of breaks.
void with_retries(const std::function<void()>& attempt, const std::function<bool()>& has_advanced = {});

// While it lives, its thread's requests and waits throw Interrupted soon after a flag is set. Scopes nest.
class StopScope {
 public:
  using Flags = std::vector<const std::atomic<bool>*>;

  explicit StopScope(const std::atomic<bool>* flag) : StopScope(Flags{flag}) {}  // which may be null
  explicit StopScope(const Flags& flags);
  ~StopScope();
  StopScope(const StopScope&) = delete;
  StopScope& operator=(const StopScope&) = delete;

  // This thread's, to pass to the threads that work for it.
  static Flags flags();
  static void throw_if_stopped();

 private:
  size_t outer_count_;
};

}  // namespace togguf::io::http
