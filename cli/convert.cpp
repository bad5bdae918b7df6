#include "cli/convert.h"

#include "base/text.h"
#include "cli/commands.h"
#include "cli/conversion_report.h"
#include "cli/fit_options.h"
#include "cli/progress.h"
#include "cli/shared_options.h"
#include "cli/terminal.h"
#include "pipeline/output/checksums.h"

namespace togguf::cli {
namespace {

constexpr const char* kConvertExamples =
    R"(  togguf convert ./Qwen3-30B-A3B -o qwen3.gguf --type q4_k_m
  togguf convert Qwen/Qwen3-8B --type q4_k_m --dry-run
  togguf convert ./model -o 'model-{type}.gguf' --type q4_k_m,q6_k,q8_0 --imatrix imatrix.gguf
  togguf convert ./model -o model.gguf --type q4_k_m --split-max-size 8G --part auto

An interrupted run goes on where it stopped when given the same command again.)";

// Breaks a list into the help's lines.
std::string wrapped(const std::vector<std::string>& names) {
  constexpr size_t kNamesPerLine = 8;
  std::string text;
  for (size_t i = 0; i < names.size(); ++i) text += (i % kNamesPerLine == 0 ? "\n" : " ") + names[i];
  return text;
}

void add_source_options(CommandLine& line, pipeline::Request& request) {
  line.group("Checkpoints");
  line.optional("--mmproj", "FILE", "Also write the vision projector", store(request.projector_output));
  line.optional("--mmproj-type", "TYPE", "Its type. Default: 16 bits", [&request](const std::string& text) {
    const std::vector<std::string> types = parse_file_types(text);
    if (!request.projector_output || types.size() != 1) throw UsageError("needs --mmproj, and takes one type");
    request.projector_type = types[0];
  });
  line.optional("--base", "DIR", "The model that a LoRA adapter was trained on", store(request.load.base));
  line.optional("--pre-tokenizer", "NAME", "llama.cpp's name for rules that togguf does not recognize",
                store(request.load.pre_tokenizer));
  line.flag("--prediction-layers", "Keep next-token-prediction layers even if older llama.cpp then refuses the file",
            request.load.prediction_layers);
}

void add_split_options(CommandLine& line, ConvertOptions& options) {
  pipeline::SplitOptions& splits = options.request.splits;
  line.group("Splits and clusters");
  line.optional("--split-max-size", "SIZE", "Write splits of at most this size, such as 48G",
                store(splits.max_size, parse_file_size));
  line.optional("--split-max-tensors", "N", "Write splits of at most N tensors",
                store(splits.max_tensors, parse_count));
  line.flag("--no-tensor-first-split", "Put only metadata into the first split", splits.metadata_only_first);
  line.flag("--checksums", "Write OUT.sha256 for sha256sum -c", options.checksums);
  line.optional("--part", "I/N|auto|auto/N", "Write only this node's share of the splits",
                store(options.part, parse_part));
}

void carry_out(const ConvertOptions& options, ConversionOutcome& outcome) {
  const std::vector<size_t>& files = outcome.share().files;
  with_resumable_progress(options.stream, [&](const pipeline::StreamOptions& stream) {
    outcome.run = pipeline::run_plan(outcome.plan, files, stream);
    if (!options.checksums) return;
    const Part part = options.part;
    const std::string label = part.count > 1 ? fmt::format("part-{}-of-{}", part.index + 1, part.count) : "";
    outcome.checksum_lists = pipeline::write_checksums(outcome.plan, files, label, stream);
  });
  print_notices(outcome.run->notices);
}

}  // namespace

void run_conversion(ConvertOptions options) {
  const Stopwatch stopwatch;
  options.request.recipe.allow_missing_imatrix = options.dry_run;
  pipeline::Plan plan = pipeline::plan_with(options.planner, options.request, pipeline::load_source(options.request));
  if (plan.files.size() < options.part.count) {
    plan.notices.push_back(
        {"idle-parts", fmt::format("{} parts share {} files, so some have nothing to do; lower --split-max-size",
                                   options.part.count, plan.files.size())});
  }
  print_notices(plan.notices);

  ConversionOutcome outcome = {plan, pipeline::deal_files(plan, options.part.count), options.part};
  if (options.dry_run) {
    outcome.planned_memory = pipeline::planned_memory(plan, outcome.share().files, options.stream);
  } else {
    carry_out(options, outcome);
  }
  outcome.seconds = stopwatch.seconds();
  if (outcome.run) print_summary(outcome);
  if (options.json) {
    print_outcome_json(outcome);
  } else if (options.dry_run) {
    print_dry_run(outcome);
  }
}

int convert_command(CommandLine& line) {
  ConvertOptions options;
  FitOptions fit;
  pipeline::Request& request = options.request;
  line.required("SRC", "", "A checkpoint or LoRA folder, an org/name in the Hugging Face cache, or a GGUF",
                store(request.source));
  line.optional("-o,--output", "OUT", "The GGUF to write; {type} in it becomes the type's name", store(request.output));
  line.optional("--type", "TYPE[,TYPE...]",
                "One file for each. Default: auto, the source's precision" + wrapped(quant::file_type_names()),
                store(request.types, parse_file_types));
  add_fit_options(line, fit);
  line.flag("--dry-run", "Show each tensor's type and the sizes, and write nothing", options.dry_run);
  line.flag("--json", "Print the result as one JSON object", options.json);
  add_source_options(line, request);
  add_type_options(line, request);
  add_edit_options(line, request.edits);
  add_split_options(line, options);
  add_stream_options(line, options.stream);
  line.examples(kConvertExamples);
  line.parse();

  if (request.output.empty() && !options.dry_run) throw UsageError("name the output with -o OUT");
  if (request.output.empty()) request.output = "model-{type}.gguf";
  if (options.part.count > 1 && !request.splits.any() && request.types.size() == 1) {
    throw UsageError("--part shares out whole files, so it needs --split-max-size or --split-max-tensors");
  }
  options.planner = fitting_planner(fit, options.stream, options.json);
  run_conversion(std::move(options));
  return 0;
}

}  // namespace togguf::cli
