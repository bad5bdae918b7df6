#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/progress.h"
#include "cli/shared_options.h"
#include "cli/terminal.h"
#include "tools/edit/gguf_edit.h"

namespace togguf::cli {

int edit_command(CommandLine& line) {
  Path file;
  std::optional<Path> output;
  io::MetadataEdits edits;
  bool json = false;
  line.required("FILE", "", "A GGUF, or any of its splits", store(file));
  line.optional("-o,--output", "OUT", "Write an edited copy, and leave FILE as it is", store(output));
  line.flag("--json", "Print one JSON object", json);
  add_edit_options(line, edits);
  line.examples(R"(  togguf edit model.gguf --chat-template fixed.jinja
  togguf edit model.gguf --set general.quantized_by=acme --unset general.sampling.top_k
  togguf edit model.gguf      finishes an edit that was interrupted)");
  line.parse();

  const Stopwatch stopwatch;
  Notices notices;
  const tools::EditResult result = tools::edit_gguf(file, edits, output, notices);
  print_notices(notices);
  using enum tools::EditResult::Way;
  const char* way = result.way == unchanged ? "unchanged" : result.way == in_place ? "edited in place" : "rewritten";
  if (json) {
    print_json({{"file", result.file.string()},
                {"changed", result.way != unchanged},
                {"in_place", result.way == in_place},
                {"bytes_written", result.bytes_written},
                {"spare_bytes", result.spare_bytes},
                {"seconds", stopwatch.seconds()}});
  } else {
    print_line(
        fmt::format("{}: {}; the header has {} to spare", result.file.string(), way, format_bytes(result.spare_bytes)));
  }
  return 0;
}

}  // namespace togguf::cli
