#include "base/text.h"
#include "cli/commands.h"
#include "cli/shared_options.h"
#include "cli/terminal.h"
#include "families/registry.h"
#include "families/tokenizer/tokenizer.h"
#include "io/store/hub_cache.h"
#include "io/store/json_file.h"
#include "tools/container/container.h"

namespace togguf::cli {
namespace {

// The checkpoint needs no weights, and no family that togguf converts.
void add_vocabulary_of(const Path& folder, const std::optional<std::string>& pre_tokenizer, Metadata& metadata,
                       Notices& notices) {
  const Json config = io::load_json_if_present(folder / "config.json");
  // Some tokenizer rules go by the family.
  try {
    metadata.set("general.architecture", families::find_family(config).architectures.front());
  } catch (const Error&) {
    notices.push_back({"unknown-family", fmt::format("{}: is of no known family, so the tokenizer's files alone decide",
                                                     folder.string())});
  }
  const std::optional<Json> size = config.find("text_config").value_or(config).find("vocab_size");
  families::add_tokenizer({folder, config, size ? std::optional(size->as<uint32_t>()) : std::nullopt, pre_tokenizer},
                          metadata, notices);
}

void print_container_totals(const Path& path, const tools::ContainerTotals& totals) {
  print_line(fmt::format("{}: {}, {}", path.string(), counted(totals.files, "file"), format_bytes(totals.bytes)));
}

}  // namespace

int pack_command(CommandLine& line) {
  Path folder;
  Path output;
  std::optional<Path> checkpoint;
  std::optional<std::string> pre_tokenizer;
  io::MetadataEdits edits;
  line.required("DIR", "", "The folder whose files to store", store(folder));
  line.required("-o,--output", "FILE", "The GGUF to write", store(output));
  line.optional("--vocabulary", "SRC", "Add the vocabulary and chat template of this checkpoint", store(checkpoint));
  line.optional("--pre-tokenizer", "NAME", "As for convert", store(pre_tokenizer));
  add_edit_options(line, edits);
  line.examples(
      "  togguf pack ./compiled -o npu.gguf --vocabulary ./Qwen3-0.6B --set general.name=\"Qwen3 for our NPU\"");
  line.parse();

  Metadata metadata;
  Notices notices;
  if (checkpoint) add_vocabulary_of(io::locate_source(*checkpoint), pre_tokenizer, metadata, notices);
  metadata.set("general.architecture", io::kContainerArchitecture);
  io::apply_edits(edits, metadata, notices);
  print_notices(notices);
  print_container_totals(output, tools::pack_folder(folder, std::move(metadata), output));
  return 0;
}

int unpack_command(CommandLine& line) {
  Path container;
  Path folder;
  line.required("FILE", "", "A GGUF from togguf pack", store(container));
  line.required("-o,--output", "DIR", "The folder to put its files in", store(folder));
  line.examples("  togguf unpack npu.gguf -o ./compiled");
  line.parse();
  print_container_totals(folder, tools::unpack_container(container, folder));
  return 0;
}

}  // namespace togguf::cli
