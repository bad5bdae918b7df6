#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/error.h"

namespace togguf::cli {

// Thrown by parse() once it has printed the help.
struct HelpShown {};

// One command's options. A command declares them, calls parse(), and goes on. Wraps CLI11, whose header is too slow to
// compile for every command.
class CommandLine {
 public:
  using Setter = std::function<void(const std::string& value)>;

  // `words` come after the command's name.
  CommandLine(const std::string& name, const std::string& summary, std::span<const std::string> words);
  ~CommandLine();

  // `names` is "SRC" for a positional argument, or "-o,--output". A setter throws a UsageError for a bad value.
  void required(const std::string& names, const std::string& value_name, const std::string& help, const Setter& set);
  void optional(const std::string& names, const std::string& value_name, const std::string& help, const Setter& set);
  // The setter is called for each occurrence. A positional argument takes all that are left.
  void repeated(const std::string& names, const std::string& value_name, const std::string& help, const Setter& set);
  // The same for a named option that takes every word up to the next option.
  void list(const std::string& names, const std::string& value_name, const std::string& help, const Setter& set);
  void flag(const std::string& names, const std::string& help, bool& target);

  // The heading, in the help, of the options that follow.
  void group(const std::string& heading);
  void examples(const std::string& text);

  // Throws a UsageError or HelpShown.
  void parse();
  // For a command with a syntax of its own.
  const std::vector<std::string>& words() const { return words_; }

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
  std::vector<std::string> words_;
};

template <typename T>
CommandLine::Setter store(T& target) {
  return [&target](const std::string& value) { target = value; };
}

template <typename T, typename Parse>
CommandLine::Setter store(T& target, Parse parse) {
  return [&target, parse](const std::string& value) { target = parse(value); };
}

template <typename T>
CommandLine::Setter append(std::vector<T>& target) {
  return [&target](const std::string& value) { target.emplace_back(value); };
}

// These throw a UsageError.
// From 1 to a million.
uint32_t parse_count(std::string_view text);
// "20,21"
std::vector<uint32_t> parse_layer_list(std::string_view text);
// "q4_k_m, q8_0"
std::vector<std::string> parse_name_list(std::string_view text);
// "48G", "1.5GB", "500M": decimal, unless spelled "GiB".
uint64_t parse_file_size(std::string_view text);
// The same spellings, all binary.
uint64_t parse_memory_size(std::string_view text);

}  // namespace togguf::cli
