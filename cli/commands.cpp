#include "cli/commands.h"

#include <algorithm>
#include <cstdio>
#include <new>

#include "cli/events.h"
#include "cli/hints.h"
#include "cli/terminal.h"
#include "togguf/run.h"

namespace togguf::cli {
namespace {

struct Command {
  std::string_view name;
  int (*function)(CommandLine&);
  std::string_view summary;
};

constexpr Command kCommands[] = {
#define TOGGUF_COMMAND(name, function, summary) {name, function, summary},
#include "cli/commands.inc"
#undef TOGGUF_COMMAND
};

// The one command that a link of this name runs.
constexpr std::string_view kLinkName = "llama-quantize";

std::string program_help() {
  std::string help = "Turns a Hugging Face checkpoint into quantized GGUF in one pass.\n\n";
  help += "Usage: togguf COMMAND [OPTIONS]\n\nCommands:\n";
  for (const Command& command : kCommands) help += fmt::format("  {:<16}{}\n", command.name, command.summary);
  return help + R"(
Examples:
  togguf convert ./Qwen3-30B-A3B -o qwen3.gguf --type q4_k_m
  togguf verify qwen3.gguf --source ./Qwen3-30B-A3B
  togguf convert --help
)";
}

// Sets `invoked` to what takes --help.
int dispatch(std::span<const std::string> arguments, std::string& invoked) {
  const bool is_link = !arguments.empty() && Path(arguments[0]).filename() == kLinkName;
  if (!is_link && arguments.size() < 2) throw UsageError("name a command, such as convert");
  const std::string_view name = is_link ? kLinkName : arguments[1];
  if (name == "--version") {
    print_line("togguf " + version());
    return 0;
  }
  if (name == "help" && arguments.size() > 2 && arguments[2] != name) {
    return dispatch(std::vector<std::string>{arguments[0], arguments[2], "--help"}, invoked);
  }
  if (name == "--help" || name == "-h" || name == "help") {
    print_verbatim(program_help());
    return 0;
  }
  const Command* command = std::ranges::find(kCommands, name, &Command::name);
  if (command == std::end(kCommands)) throw UsageError("there is no command '{}'", name);
  invoked = fmt::format("{}{}", is_link ? "" : "togguf ", name);
  CommandLine line(invoked, std::string(command->summary), arguments.subspan(is_link ? 1 : 2));
  return command->function(line);
}

int report_failure(const Failure& error, const std::string& invoked) {
  const bool is_usage = error.kind() == ErrorKind::usage;
  if (wants_events()) {
    emit_error(error);
  } else {
    print_status("togguf: " + with_hint(error.code(), error.what()));
    if (is_usage) print_status(fmt::format("Try '{} --help'.", invoked));
  }
  return is_usage ? 2 : 1;
}

}  // namespace

int run(std::span<const std::string> arguments) {
  std::string invoked = "togguf";
  choose_progress(arguments);
  try {
    const int status = dispatch(arguments, invoked);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw SystemError("standard output", "write");
    if (!wants_events()) return status;
    status == 0 ? emit_done() : emit_error({ErrorKind::input, "check-failed", "a check failed; see the report"});
    return status;
  } catch (const HelpShown&) {
    return 0;
  } catch (const Failure& error) {
    return report_failure(error, invoked);
  } catch (const std::bad_alloc&) {
    return report_failure({ErrorKind::system, "out-of-memory", "out of memory"}, invoked);
  } catch (const std::exception& error) {
    return report_failure({ErrorKind::system, "unexpected", error.what()}, invoked);
  }
}

}  // namespace togguf::cli
