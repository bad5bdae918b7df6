#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>

#include "base/text.h"
#include "cli/events.h"
#include "cli/terminal.h"

namespace togguf::cli {

struct CommandLine::Parser {
  Parser(const std::string& name, const std::string& summary) : app(summary, name) {
    app.get_formatter()->column_width(34);
    app.get_formatter()->label("REQUIRED", "(required)");
  }

  CLI::Option* add(const std::string& names, const std::string& value_name, const std::string& help, const Setter& set,
                   bool may_repeat = false) {
    const auto set_each = [set, may_repeat, name = names.substr(names.find(',') + 1)](const CLI::results_t& values) {
      try {
        if (values.size() > 1 && !may_repeat) throw UsageError("may be given only once");
        for (const std::string& value : values) set(value);
      } catch (const UsageError& error) {
        throw UsageError("{}: {}", name, error.what());
      }
      return true;
    };
    return app.add_option(names, set_each, help)->type_name(value_name)->group(heading)->take_all();
  }

  CLI::App app;
  std::string heading = "Options";
};

CommandLine::CommandLine(const std::string& name, const std::string& summary, std::span<const std::string> words)
    : parser_(std::make_unique<Parser>(name, summary)), words_(words.begin(), words.end()) {}

CommandLine::~CommandLine() = default;

void CommandLine::required(const std::string& names, const std::string& value_name, const std::string& help,
                           const Setter& set) {
  parser_->add(names, value_name, help, set)->required();
}

void CommandLine::optional(const std::string& names, const std::string& value_name, const std::string& help,
                           const Setter& set) {
  parser_->add(names, value_name, help, set);
}

void CommandLine::repeated(const std::string& names, const std::string& value_name, const std::string& help,
                           const Setter& set) {
  CLI::Option* option = parser_->add(names, value_name, help, set, true);
  if (option->get_positional()) option->expected(1, -1)->allow_extra_args();
}

void CommandLine::list(const std::string& names, const std::string& value_name, const std::string& help,
                       const Setter& set) {
  parser_->add(names, value_name, help, set, true)->expected(1, -1)->allow_extra_args();
}

void CommandLine::flag(const std::string& names, const std::string& help, bool& target) {
  parser_->app.add_flag(names, target, help)->group(parser_->heading);
}

void CommandLine::group(const std::string& heading) { parser_->heading = heading; }

void CommandLine::examples(const std::string& text) { parser_->app.footer("Examples:\n" + text); }

void CommandLine::parse() {
  // It may be repeated, since a job's script adds it to the user's words.
  group("Monitoring");
  repeated("--progress", "auto|json", "json: one event a line on standard error, errors included", set_progress);
  try {
    parser_->app.parse(std::vector<std::string>(words_.rbegin(), words_.rend()));
  } catch (const CLI::CallForHelp&) {
    print_verbatim(parser_->app.help());
    throw HelpShown();
  } catch (const CLI::ParseError& error) {
    throw UsageError("{}", error.what());
  }
}

namespace {

uint64_t parse_size(std::string_view text, double plain_base) {
  double number = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  const std::string unit = upper_case({rest, text.end()});
  const size_t power = unit.empty() ? 0 : std::string_view("KMGT").find(unit[0]) + 1;
  const std::string_view suffix = std::string_view(unit).substr(power > 0 ? 1 : 0);
  const double bytes = std::round(number * std::pow(suffix == "IB" ? 1024 : plain_base, power));
  if (error != std::errc() || !(suffix.empty() || suffix == "B" || suffix == "IB") || !(bytes >= 1 && bytes < 1e18)) {
    throw UsageError("'{}' is not a size such as 512M or 48G", text);
  }
  return static_cast<uint64_t>(bytes);
}

}  // namespace

uint32_t parse_count(std::string_view text) {
  constexpr uint32_t kLargest = 1'000'000;
  const std::optional<uint64_t> count = parse_whole_number(text);
  if (!count || *count < 1 || *count > kLargest) throw UsageError("'{}' is not a number from 1 to {}", text, kLargest);
  return *count;
}

std::vector<uint32_t> parse_layer_list(std::string_view text) {
  std::vector<uint32_t> layers;
  for (const std::string& item : split(replace_all(text, ", ", ","), ',')) {
    const std::optional<uint32_t> layer = parse_number<uint32_t>(item);
    if (!layer) throw UsageError("'{}' is not a list of layers, such as 20,21", text);
    layers.push_back(*layer);
  }
  return layers;
}

std::vector<std::string> parse_name_list(std::string_view text) { return split(replace_all(text, " ", ""), ','); }

uint64_t parse_file_size(std::string_view text) { return parse_size(text, 1000); }
uint64_t parse_memory_size(std::string_view text) { return parse_size(text, 1024); }

}  // namespace togguf::cli
