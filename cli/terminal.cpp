#include "cli/terminal.h"

#include <fmt/format.h>

#include <cstdio>

#include "base/text.h"
#include "cli/events.h"
#include "cli/hints.h"

namespace togguf::cli {

std::string printable(std::string_view text) {
  // Backslashes and quotes stay, so that a pattern or a template reads as it was written.
  std::vector<std::string> parts = split(text, '\\');
  for (std::string& part : parts) {
    const std::string quoted = fmt::format("{:?}", part);
    part = replace_all(std::string_view(quoted).substr(1, quoted.size() - 2), "\\\"", "\"");
  }
  return join(parts, "\\");
}

void print_line(std::string_view line) { print_verbatim(printable(line) + "\n"); }

void print_status(std::string_view line) {
  if (wants_events()) return emit_message(line);
  std::fflush(stdout);
  std::fputs((printable(line) + "\n").c_str(), stderr);
}

void print_notices(const Notices& notices) {
  for (const Notice& notice : notices) {
    wants_events() ? emit_notice(notice) : print_status("togguf: warning: " + with_hint(notice.code, notice.text));
  }
}

void print_verbatim(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

std::string counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_duration(double seconds) {
  const auto whole = static_cast<uint64_t>(seconds);
  if (whole < 60) return fmt::format("{:.{}f} s", seconds, whole < 10 ? 2 : 0);
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  return fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
}

}  // namespace togguf::cli
