#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"
#include "cli/hints.h"

// Results go to standard output; notices, progress and errors to standard error.
namespace togguf::cli {

// Escapes control characters and broken UTF-8, so that a name from a file cannot drive the terminal or forge a line.
std::string printable(std::string_view text);

// One line each, made printable.
void print_line(std::string_view line);
void print_status(std::string_view line);
void print_notices(const Notices& notices);

// For the program's own text, such as help.
void print_verbatim(std::string_view text);

// Its notices get their hints, as on standard error.
template <typename Report>
void print_json(const Report& report) {
  Report shown = report;  // NOLINT(performance-unnecessary-copy-initialization): changed if it has notices
  if constexpr (requires { shown.notices; }) add_hints(shown.notices);
  print_verbatim(to_json(shown) + "\n");
}

// "1 file", "2 files"
std::string counted(uint64_t count, std::string_view noun);
// "0.84 s", "3 min 05 s", "2 h 10 min"
std::string format_duration(double seconds);

}  // namespace togguf::cli
