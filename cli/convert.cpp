#include "cli/commands.h"
#include "cli/console.h"
#include "cli/conversion_report.h"
#include "cli/ladder_options.h"
#include "cli/parsers.h"
#include "cli/shared_options.h"

namespace togguf::cli {
namespace {

constexpr const char* kConvertExamples =
    R"(  togguf convert ./Qwen3-30B-A3B -o qwen3.gguf --type q4_k_m
  togguf convert Qwen/Qwen3-8B --type q4_k_m --dry-run
  togguf convert Qwen/Qwen3-8B --lora ./my-adapter -o tuned.gguf --type q4_k_m
  togguf convert ./model -o 'model-{type}.gguf' --type q4_k_m,q6_k,q8_0 --imatrix imatrix.gguf
  togguf convert ./model -o model.gguf --type q4_k_m --split-max-size 8G --part auto

An interrupted run goes on where it stopped when given the same command again.)";

// Breaks a list into the help's lines.
std::string wrapped(const std::vector<FileType>& types) {
  constexpr size_t kNamesPerLine = 8;
  std::string text;
  for (size_t i = 0; i < types.size(); ++i) text += (i % kNamesPerLine == 0 ? "\n" : " ") + types[i].name;
  return text;
}

void add_source_options(CommandLine& line, ConvertOptions& options) {
  line.group("Checkpoints");
  line.optional("--mmproj", "FILE", "Also write the projector for images and audio", store(options.mmproj));
  line.optional("--mmproj-type", "TYPE", "Its type. Default: 16 bits", store(options.mmproj_type));
  add_lora_option(line, options.checkpoint, "Merge this LoRA adapter into the checkpoint");
  line.optional("--base", "DIR", "For an adapter as SRC: its model, if that is not where it says",
                store(options.checkpoint.base));
  add_reading_options(line, options.checkpoint);
}

void add_split_options(CommandLine& line, ConvertOptions& options) {
  line.group("Splits and clusters");
  line.optional("--split-max-size", "SIZE", "Write splits of at most this size, such as 48G",
                store(options.split_max_size, parse_file_size));
  line.optional("--split-max-tensors", "N", "Write splits of at most N tensors",
                store(options.split_max_tensors, parse_count));
  line.flag("--no-tensor-first-split", "Put only metadata into the first split", options.no_tensor_first_split);
  line.flag("--checksums", "Write OUT.sha256 for sha256sum -c", options.checksums);
  line.optional("--part", "I/N|auto|auto/N", "Write only this node's share of the splits",
                store(options.part, parse_part));
  line.optional("--save-plan", "FILE", "Save what planning reads of the shards; goes well with --dry-run",
                store(options.save_plan));
  line.optional("--plan", "FILE", "With that file, a part needs only the shards that it reads", store(options.plan));
}

void add_delivery_options(CommandLine& line, DeliveryOptions& options) {
  line.group("Finished files");
  line.optional("--scratch", "DIR", "Where s3:// outputs wait for their upload. Default: $TMPDIR or /var/tmp",
                store(options.scratch));
  add_on_file_options(line, options);
}

}  // namespace

ConvertOptions parse_convert(CommandLine& line, bool& json) {
  ConvertOptions options;
  line.required("SRC", "", "A checkpoint, LoRA folder or GGUF: a path, a cached org/name, hf://... or s3://...",
                store(options.source));
  line.optional("-o,--output", "OUT", "The GGUF to write, or s3://bucket/key; {type} in it becomes the type's name",
                store(options.output));
  line.optional("--type", "TYPE[,TYPE...]",
                "One file for each. Default: auto, the source's precision" + wrapped(file_types()) +
                    "\nWith Q8_0 embeddings and output: q2_k_l q3_k_xl q4_k_l q5_k_l q6_k_l",
                store(options.types, parse_name_list));
  add_ladder_options(line, options);
  line.optional("--save-recipe", "FILE", "Save what --fit chose, for --tensor-type-file",
                store(options.quantize.save_recipe));
  line.flag("--dry-run", "Show each tensor's type and the sizes, and write nothing", options.dry_run);
  line.flag("--json", "Print the result as one JSON object", json);
  add_source_options(line, options);
  add_type_options(line, options.quantize);
  add_edit_options(line, options.edits);
  add_split_options(line, options);
  add_delivery_options(line, options.delivery);
  add_resource_options(line, options.resources);
  line.examples(kConvertExamples);
  line.parse();
  return options;
}

int convert_command(CommandLine& line) {
  bool json = false;
  ConvertOptions options = parse_convert(line, json);
  report_files(options.delivery);
  const ConvertReport report = convert_model(options, Console(json).observer);
  print_conversion(report, json);
  return 0;
}

}  // namespace togguf::cli
