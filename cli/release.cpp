#include "togguf/release.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/ladder_options.h"
#include "cli/parsers.h"
#include "cli/runtime_options.h"
#include "cli/shared_options.h"
#include "cli/terminal.h"

namespace togguf::cli {
namespace {

void print_released_model(const ReleasedModel& model) {
  std::string line =
      fmt::format("{:<12}{:>10}{:>7.2f} bits", model.type, format_bytes(model.bytes), model.bits_per_weight);
  if (model.quality) line += fmt::format("  KL {:.4f}", model.quality->divergence);
  if (!model.left_out_for.empty()) return print_line(line + "  left out for " + model.left_out_for);
  line += "  " + model.files[0].path.string();
  print_line(model.files.size() > 1 ? fmt::format("{} and {} more", line, model.files.size() - 1) : line);
}

void print_release(const ReleaseReport& report) {
  for (const ReleasedModel& model : report.models) print_released_model(model);
  if (report.projector) print_released_model(*report.projector);
  const std::vector<std::string> others(report.other_files.begin(), report.other_files.end());
  if (const auto& estimate = report.estimate) {
    print_line("Also: " + join(others));
    print_line(fmt::format("The folder would take {}, and the work folder up to {}.",
                           format_bytes(estimate->folder_bytes), format_bytes(estimate->work_bytes)));
    print_line(fmt::format("Roughly, without a GPU: {} to calibrate, {} to convert and verify, {} to score.",
                           format_duration(estimate->calibrate_seconds), format_duration(estimate->convert_seconds),
                           format_duration(estimate->score_seconds)));
  } else if (report.finished) {
    print_line("Also: " + join(others));
    print_status(fmt::format("{} is ready to upload, after {}.", report.folder.string(),
                             format_duration(report.totals.seconds)));
  } else {
    print_status("This part is done. The last one to finish checks the files and writes the card.");
  }
}

}  // namespace

ReleaseOptions parse_release(CommandLine& line, bool& json) {
  ReleaseOptions options;
  ConvertOptions& convert = options.convert;
  line.required("SRC", "", "A checkpoint or GGUF: a path, a cached org/name, hf://... or s3://...",
                store(convert.source));
  line.required("-o,--output", "FOLDER", "The folder to upload", store(convert.output));
  line.optional("--type", "TYPE[,TYPE...]", "As for convert. Default: a ladder that suits the model",
                store(convert.types, parse_name_list));
  add_ladder_options(line, convert);
  line.flag("--keep-all", "Also keep a file that is larger and worse than another", options.keep_all);
  line.optional("--name", "NAME", "What the files' names start with. Default: the source's", store(options.name));
  line.optional("--base-model", "ORG/NAME", "The source on the Hub, for the card", store(options.base_model));
  line.optional("--work-dir", "DIR", "For the statistics and what a rerun reuses. Default: FOLDER.work",
                store(options.work_folder));
  line.flag("--dry-run", "Show the files, the space and the time, and write nothing", convert.dry_run);
  line.flag("--json", "Print the result as one JSON object", json);

  add_text_options(line, options.text);
  line.repeated("--score-text", "FILE", "Score on this. Default: an eighth of --text, held out",
                append(options.score_texts));
  line.optional("--score-chunks", "N", "Score on at most this many. Default: 64",
                store(options.score_chunks, parse_count));
  add_runtime_choice(line, options.runtime);
  line.flag("--no-runtime", "Do only what needs no llama.cpp", options.no_runtime);

  line.group("Checkpoints");
  line.optional("--mmproj-type", "TYPE", "The projector's type. Default: the source's", store(convert.mmproj_type));
  add_lora_option(line, convert.checkpoint, "Merge this LoRA adapter into the checkpoint");
  add_reading_options(line, convert.checkpoint);
  add_type_options(line, convert.quantize);
  add_edit_options(line, convert.edits);
  line.group("Splits and clusters");
  line.optional("--split-max-size", "SIZE", "Default: 48G", store(convert.split_max_size, parse_file_size));
  line.optional("--part", "I/N|auto|auto/N", "Write only this node's share; the last part finishes the release",
                store(convert.part, parse_part));
  add_on_file_options(line, convert.delivery);
  add_resource_options(line, convert.resources);
  line.examples(R"(  togguf release hf://Qwen/Qwen3-30B-A3B -o Qwen3-30B-A3B-GGUF --text calibration.txt
  togguf release ./model -o model-GGUF --text chats.jsonl --type q4_k_m,q4_k_l,q6_k --fit 12G,3bpw --dry-run

The same command again goes on where it stopped. With one more type, it writes only that one.)");
  line.parse();
  return options;
}

int release_command(CommandLine& line) {
  bool json = false;
  ReleaseOptions options = parse_release(line, json);
  report_files(options.convert.delivery);
  const ReleaseReport report = release_model(options, Console(json).observer);
  json ? print_json(report) : print_release(report);
  return 0;
}

}  // namespace togguf::cli
