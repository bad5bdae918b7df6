#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace togguf {

// ASCII letters only.
std::string upper_case(std::string_view text);
std::string lower_case(std::string_view text);

std::string replace_all(std::string_view text, std::string_view from, std::string_view to);
std::string join(const std::vector<std::string>& items, std::string_view separator = ", ");

std::vector<std::string> split(std::string_view text, char separator);

// As Python reads text: without a byte order mark, and with "\n" for "\r\n" and "\r".
std::string as_python_text(std::string bytes);

// Without the ASCII white space at either end.
std::string_view trim(std::string_view text);

// Nothing unless all of the text is a decimal number that fits.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && rest == text.end() ? std::optional(number) : std::nullopt;
}

// Decimal digits and nothing else.
inline std::optional<uint64_t> parse_whole_number(std::string_view text) { return parse_number<uint64_t>(text); }

// "1.25 GB": decimal, as file sizes are everywhere in togguf.
std::string format_bytes(uint64_t bytes);

inline constexpr std::string_view kCountSuffixes = "KMBT";
// "7.6B", "135M"
std::string parameter_label(uint64_t parameters);

}  // namespace togguf
