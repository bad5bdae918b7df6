#pragma once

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

// Decimal digits and nothing else.
std::optional<uint64_t> parse_whole_number(std::string_view text);

// "1.25 GB": decimal, as file sizes are everywhere in togguf.
std::string format_bytes(uint64_t bytes);

}  // namespace togguf
