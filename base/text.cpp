#include "base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>

namespace togguf {

std::string upper_case(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), [](unsigned char letter) { return std::toupper(letter); });
  return result;
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return result;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

std::string join(const std::vector<std::string>& items, std::string_view separator) {
  std::string result;
  for (const std::string& item : items) result.append(&item == items.data() ? "" : separator).append(item);
  return result;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> items;
  for (size_t start = 0; start <= text.size(); start += items.back().size() + 1) {
    items.emplace_back(text.substr(start, text.find(separator, start) - start));
  }
  return items;
}

std::string as_python_text(std::string bytes) {
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.erase(0, 3);
  return replace_all(replace_all(bytes, "\r\n", "\n"), "\r", "\n");
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text = text.substr(0, text.find_last_not_of(kBlanks) + 1);
  return text.substr(std::min(text.find_first_not_of(kBlanks), text.size()));
}

std::string format_bytes(uint64_t bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  double value = static_cast<double>(bytes) / 1000;
  std::string_view prefixes = "kMGTPE";
  for (; value >= 999.5; value /= 1000) prefixes.remove_prefix(1);
  return fmt::format("{:.3g} {}B", value, prefixes.front());
}

std::string parameter_label(uint64_t parameters) {
  double scaled = static_cast<double>(parameters) / 1000;
  size_t suffix = 0;
  for (; scaled >= 999.5 && suffix + 1 < kCountSuffixes.size(); ++suffix) scaled /= 1000;
  return fmt::format("{:.{}f}{}", scaled, scaled < 9.95 ? 1 : 0, kCountSuffixes[suffix]);
}

}  // namespace togguf
