#include "togguf/edit.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/shared_options.h"
#include "cli/terminal.h"

namespace togguf::cli {
namespace {

void print_edit(const EditReport& report) {
  using enum EditReport::Way;
  for (const EditReport& file : report.files.empty() ? std::vector{report} : report.files) {
    const char* way = file.way == unchanged ? "unchanged" : file.way == in_place ? "edited in place" : "rewritten";
    print_line(
        fmt::format("{}: {}; the header has {} to spare", file.file.string(), way, format_bytes(file.spare_bytes)));
  }
}

}  // namespace

int edit_command(CommandLine& line) {
  EditOptions options;
  bool json = false;
  line.required("FILE", "", "A GGUF, any of its splits, or a folder of models", store(options.file));
  line.optional("-o,--output", "OUT", "Write an edited copy, and leave FILE as it is", store(options.output));
  line.flag("--json", "Print one JSON object", json);
  add_edit_options(line, options.edits);
  line.examples(R"(  togguf edit model.gguf --chat-template fixed.jinja
  togguf edit model.gguf --set general.quantized_by=acme --unset general.sampling.top_k
  togguf edit model.gguf      finishes an edit that was interrupted)");
  line.parse();

  const EditReport result = edit_metadata(options, Console().observer);
  json ? print_json(result) : print_edit(result);
  return 0;
}

}  // namespace togguf::cli
