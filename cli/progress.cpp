#include "cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "base/text.h"
#include "cli/terminal.h"

namespace togguf::cli {
namespace {

constexpr const char* kEraseLine = "\r\033[K";

int terminal_columns() {
  winsize size = {};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

std::string describe_progress(uint64_t done, uint64_t total, double seconds) {
  const double rate = static_cast<double>(done) / std::max(seconds, 1e-9);
  return fmt::format("{:3}%  {} of {}  {:.2f} GB/s{}", 100 * done / std::max<uint64_t>(total, 1), format_bytes(done),
                     format_bytes(total), rate / 1e9,
                     done == 0 ? "" : "  " + format_duration(static_cast<double>(total - done) / rate) + " left");
}

std::string describe_token_progress(uint64_t done, uint64_t total, double seconds) {
  const double rate = static_cast<double>(done) / std::max(seconds, 1e-9);
  return fmt::format("{:3}%  {} of {} tokens  {:.0f}/s{}", 100 * done / std::max<uint64_t>(total, 1), done, total, rate,
                     done == 0 ? "" : "  " + format_duration(static_cast<double>(total - done) / rate) + " left");
}

void ProgressDisplay::erase() {
  if (std::exchange(bar_shown_, false)) std::fputs(kEraseLine, stderr);
}

void ProgressDisplay::update(uint64_t done, uint64_t total) {
  const double seconds = stopwatch_.seconds();
  if (isatty(STDERR_FILENO) == 0) {
    if (seconds < next_line_) return;
    next_line_ = seconds + std::clamp(seconds / 2, 5.0, 30.0);
    return print_status("togguf: " + describe_(done, total, seconds));
  }
  constexpr int kTextColumns = 58;
  const int columns = terminal_columns() - 1;
  const uint64_t width = std::clamp(columns - kTextColumns, 0, 40);
  const uint64_t filled = width * done / std::max<uint64_t>(total, 1);
  const std::string bar = width > 0 ? fmt::format("[{:<{}}] ", std::string(filled, '#'), width) : "";
  std::fputs((kEraseLine + (bar + describe_(done, total, seconds)).substr(0, columns)).c_str(), stderr);
  bar_shown_ = true;
}

}  // namespace togguf::cli
