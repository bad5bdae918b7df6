#include "convert/file_hook.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "io/os/program.h"
#include "io/store/http/retry.h"

namespace togguf::convert {

void FileHook::operator()(FinishedFile file) {
  const std::lock_guard lock(one_at_a_time_);
  io::http::StopScope::throw_if_stopped();
  if (options_.program) run_program(file);
  if (options_.on_file) options_.on_file(file);
}

void FileHook::run_program(FinishedFile& file) const {
  constexpr std::string_view kPlaceholder = "{}";
  const std::string path = (file.path.native().starts_with('-') ? "./" : "") + file.path.string();
  const std::vector<std::string>& given = options_.program_arguments;
  std::vector<std::string> arguments = {options_.program.value_or("")};
  for (const std::string& argument : given) arguments.push_back(replace_all(argument, kPlaceholder, path));
  if (std::ranges::none_of(given, [&](const std::string& word) { return word.find(kPlaceholder) != word.npos; })) {
    arguments.push_back(path);
  }
  io::ProgramOutcome outcome =
      io::run_program({.arguments = arguments,
                       .environment = {"TOGGUF_FILE_TYPE=" + file.type, fmt::format("TOGGUF_FILE_BYTES={}", file.bytes),
                                       "TOGGUF_FILE_SHA256=" + file.sha256},
                       .output = options_.keep_program_output ? io::ProgramOutput::last_part : io::ProgramOutput::shown,
                       .check_stop = io::http::StopScope::throw_if_stopped});
  if (!outcome.failure.empty()) {
    io::http::StopScope::throw_if_stopped();  // Ctrl-C reaches the program too
    constexpr size_t kQuotedBytes = 500;
    std::string_view said = trim(outcome.output);
    said.remove_prefix(said.size() - std::min(said.size(), kQuotedBytes));
    throw Error(ErrorKind::system, {"on-file-failed"},
                fmt::format("{}: {} {}{}{}", path, arguments[0], outcome.failure, said.empty() ? "" : ": ", said));
  }
  file.program_output = std::move(outcome.output);
}

}  // namespace togguf::convert
