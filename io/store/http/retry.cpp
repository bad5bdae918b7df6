#include "io/store/http/retry.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <random>
#include <thread>

#include "base/stopwatch.h"
#include "io/store/http/http.h"

namespace togguf::io::http {
namespace {

constexpr double kLongestBackoffSeconds = 30;
constexpr double kLongestTimeoutSeconds = 1e10;
constexpr double kLongestAskedWaitSeconds = 330;  // the Hub counts requests in windows of five minutes

thread_local StopScope::Flags stop_flags;

double setting_between(const char* name, double least, double most, double otherwise) {
  const auto text = environment_value(name);
  if (!text) return otherwise;
  char* rest = nullptr;
  const double value = std::strtod(text->c_str(), &rest);
  if (*rest != '\0' || std::isnan(value) || value < least || value > most) {
    throw UsageError("{} is \"{}\", not a number from {} to {}", name, *text, least, most);
  }
  return value;
}

void wait_unless_stopped(double seconds) {
  constexpr double kStepSeconds = 0.05;
  for (const Stopwatch waited; waited.seconds() < seconds;) {
    StopScope::throw_if_stopped();
    std::this_thread::sleep_for(std::chrono::duration<double>(std::min(kStepSeconds, seconds)));
  }
}

}  // namespace

bool is_passing(std::string_view code) {
  return code == kNetworkTimeout.name || code == kNetworkFailure.name || code == kRateLimited.name ||
         code == kServerError.name;
}

Patience Patience::from_environment(const char* other_timeout_variable) {
  Patience usual;
  if (other_timeout_variable != nullptr) {
    usual.timeout_seconds =
        setting_between(other_timeout_variable, 0.01, kLongestTimeoutSeconds, usual.timeout_seconds);
  }
  return {
      .attempts = static_cast<unsigned>(setting_between("TOGGUF_HTTP_ATTEMPTS", 1, 1000, usual.attempts)),
      .timeout_seconds = setting_between("TOGGUF_HTTP_TIMEOUT", 0.01, kLongestTimeoutSeconds, usual.timeout_seconds),
      .backoff_seconds = setting_between("TOGGUF_HTTP_BACKOFF", 0, kLongestBackoffSeconds, usual.backoff_seconds)};
}

void with_retries(const std::function<void()>& attempt, const std::function<bool()>& has_advanced) {
  const Patience patience = Patience::from_environment();
  for (unsigned faults = 1;; ++faults) {
    try {
      return attempt();
    } catch (const PassingFault& fault) {
      if (has_advanced && has_advanced()) {
        faults = 0;
        continue;
      }
      if (fault.wait_seconds() > kLongestAskedWaitSeconds) {
        throw fault.followed_by(fmt::format("; the server asks for a wait of {:.0f} s", fault.wait_seconds()));
      }
      if (faults >= patience.attempts) {
        throw fault.followed_by(fmt::format("; gave up after {} attempt{}", faults, faults == 1 ? "" : "s"));
      }
      // At random, or the nodes of a cluster would all come back at once.
      std::random_device random;
      const double backoff = std::min(patience.backoff_seconds * std::exp2(faults - 1), kLongestBackoffSeconds);
      wait_unless_stopped(fault.wait_seconds() + backoff * std::uniform_real_distribution(0.5, 1.0)(random));
    }
  }
}

StopScope::StopScope(const Flags& flags) : outer_count_(stop_flags.size()) {
  for (const std::atomic<bool>* flag : flags) {
    if (flag != nullptr) stop_flags.push_back(flag);
  }
}

StopScope::~StopScope() { stop_flags.resize(outer_count_); }

StopScope::Flags StopScope::flags() { return stop_flags; }

void StopScope::throw_if_stopped() {
  if (std::ranges::any_of(stop_flags, [](const std::atomic<bool>* flag) { return flag->load(); })) throw Interrupted();
}

}  // namespace togguf::io::http
