#include "cli/signals.h"

#include <chrono>
#include <csignal>
#include <initializer_list>

namespace togguf::cli {
namespace {

std::atomic<bool> stop_requested = false;
std::atomic<int> stopping_signal = 0;
std::atomic<std::chrono::steady_clock::time_point> first_signal_time;

void request_stop(int number) {
  // timeout(1) signals the process and then its group, which is one request.
  constexpr std::chrono::milliseconds kOneRequest(200);
  const auto now = std::chrono::steady_clock::now();
  std::chrono::steady_clock::time_point first = {};
  stopping_signal = number;
  stop_requested = true;
  if (!first_signal_time.compare_exchange_strong(first, now) && now - first > kOneRequest) die_if_signalled();
}

}  // namespace

const std::atomic<bool>& stop_flag() { return stop_requested; }

void stop_on_signals() {
  std::signal(SIGPIPE, SIG_IGN);  // a log that goes away must not end hours of work
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action = {};
    sigaction(number, nullptr, &action);
    if (number == SIGHUP && action.sa_handler == SIG_IGN) continue;  // nohup
    action.sa_handler = request_stop;
    action.sa_flags = SA_RESTART;
    sigaction(number, &action, nullptr);
  }
}

void die_if_signalled() {
  if (stopping_signal == 0) return;
  std::signal(stopping_signal, SIG_DFL);
  std::raise(stopping_signal);
}

}  // namespace togguf::cli
