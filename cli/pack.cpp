#include "base/text.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/shared_options.h"
#include "cli/terminal.h"
#include "togguf/container.h"

namespace togguf::cli {
namespace {

void print_container(const ContainerReport& report, bool json) {
  if (json) return print_json(report);
  print_line(
      fmt::format("{}: {}, {}", report.output.string(), counted(report.files, "file"), format_bytes(report.bytes)));
}

}  // namespace

int pack_command(CommandLine& line) {
  PackOptions options;
  bool json = false;
  line.required("DIR", "", "The folder whose files to store", store(options.folder));
  line.required("-o,--output", "FILE", "The GGUF to write", store(options.output));
  line.optional("--vocabulary", "SRC", "Add the vocabulary and chat template of this checkpoint",
                store(options.vocabulary));
  line.optional("--pre-tokenizer", "NAME", "As for convert", store(options.pre_tokenizer));
  line.flag("--json", "Print one JSON object", json);
  add_edit_options(line, options.edits);
  line.examples(
      "  togguf pack ./compiled -o npu.gguf --vocabulary ./Qwen3-0.6B --set general.name=\"Qwen3 for our NPU\"");
  line.parse();

  print_container(pack_container(options, Console().observer), json);
  return 0;
}

int unpack_command(CommandLine& line) {
  UnpackOptions options;
  bool json = false;
  line.required("FILE", "", "A GGUF from togguf pack", store(options.container));
  line.required("-o,--output", "DIR", "The folder to put its files in", store(options.folder));
  line.flag("--json", "Print one JSON object", json);
  line.examples("  togguf unpack npu.gguf -o ./compiled");
  line.parse();
  print_container(unpack_container(options), json);
  return 0;
}

}  // namespace togguf::cli
