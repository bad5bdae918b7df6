#include "togguf/edit.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/shared_options.h"
#include "cli/terminal.h"

namespace togguf::cli {

int edit_command(CommandLine& line) {
  EditOptions options;
  bool json = false;
  line.required("FILE", "", "A GGUF, or any of its splits", store(options.file));
  line.optional("-o,--output", "OUT", "Write an edited copy, and leave FILE as it is", store(options.output));
  line.flag("--json", "Print one JSON object", json);
  add_edit_options(line, options.edits);
  line.examples(R"(  togguf edit model.gguf --chat-template fixed.jinja
  togguf edit model.gguf --set general.quantized_by=acme --unset general.sampling.top_k
  togguf edit model.gguf      finishes an edit that was interrupted)");
  line.parse();

  const EditReport result = edit_metadata(options, Console().observer);
  using enum EditReport::Way;
  const char* way = result.way == unchanged ? "unchanged" : result.way == in_place ? "edited in place" : "rewritten";
  if (json) {
    print_json(result);
  } else {
    print_line(
        fmt::format("{}: {}; the header has {} to spare", result.file.string(), way, format_bytes(result.spare_bytes)));
  }
  return 0;
}

}  // namespace togguf::cli
