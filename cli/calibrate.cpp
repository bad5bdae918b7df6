#include <algorithm>
#include <map>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/parsers.h"
#include "cli/runtime_options.h"
#include "cli/shared_options.h"
#include "cli/terminal.h"

namespace togguf::cli {
namespace {

constexpr const char* kCalibrateExamples =
    R"(  togguf calibrate ./Qwen3-30B-A3B --text wiki.txt code.txt chats.jsonl -o statistics.gguf
  togguf convert ./Qwen3-30B-A3B -o qwen3.gguf --type q4_k_m --imatrix statistics.gguf
  togguf calibrate ./DeepSeek-V3 --dry-run --chunks 256 --memory 16G
An interrupted run goes on where it stopped when given the same command again.)";

void print_expert_tokens(const CalibrateReport& report) {
  std::string previous;
  for (const CalibratedTensor& tensor : report.tensors) {
    const std::string layer = tensor.name.substr(0, tensor.name.find('.', tensor.name.find('.') + 1));
    if (tensor.expert_tokens.empty() || layer == previous) continue;
    if (previous.empty()) print_line("Tokens for an expert    fewest    median      most  saw none");
    previous = layer;
    std::vector<uint64_t> counts = tensor.expert_tokens;
    std::ranges::sort(counts);
    print_line(fmt::format("{:<20}{:>10}{:>10}{:>10}{:>10}", layer, counts.front(), counts[counts.size() / 2],
                           counts.back(), std::ranges::count(counts, 0U)));
  }
}

void print_calibration_plan(const CalibrateReport& report) {
  std::map<std::string, uint64_t> kinds;
  for (const CalibratedTensor& tensor : report.tensors) ++kinds[tensor.moments];
  print_line(fmt::format("Statistics: {}, {:.2f}% of the model in BF16 ({})", format_bytes(report.bytes),
                         100 * static_cast<double>(report.bytes) / static_cast<double>(report.model_bytes),
                         format_bytes(report.model_bytes)));
  print_line(fmt::format("Tensors: {}, of which {} have second moments, {} of them for each expert or head",
                         report.tensors.size(), kinds["pooled"] + kinds["each"], kinds["each"]));
  print_line(fmt::format("Disk for the work: {}", format_bytes(report.work_bytes)));
  print_line(fmt::format("Memory: about {} MiB, reading the model once for every {} tokens",
                         report.planned_memory >> 20, report.batch_tokens));
}

void print_calibration(const CalibrateReport& report) {
  if (!report.runtime) return print_calibration_plan(report);
  print_expert_tokens(report);
  if (report.chunks_resumed > 0)
    print_status(fmt::format("Resumed: an earlier run did {}.", counted(report.chunks_resumed, "chunk")));
  print_status(fmt::format("{}: {}, {} from {} in {} ({} MiB of memory)", report.output.string(),
                           format_bytes(report.bytes), counted(report.tensors.size(), "tensor"),
                           counted(report.tokens, "token"), format_duration(report.totals.seconds),
                           report.peak_memory >> 20));
}

}  // namespace

CalibrateOptions parse_calibrate(CommandLine& line, bool& json) {
  CalibrateOptions options;
  line.required("SRC", "", "A checkpoint folder, an org/name in the Hugging Face cache, or a GGUF",
                store(options.source));
  line.optional("-o,--output", "OUT", "The statistics to write, for --imatrix; {part} in it becomes the part's number",
                store(options.output));
  line.optional("--plain-imatrix", "FILE", "Also write a small file without the second moments",
                store(options.plain_imatrix));
  line.optional("--part", "I/N|auto|auto/N", "Take only this share of the chunks; --imatrix adds the parts' files up",
                store(options.part, parse_part));
  line.flag("--dry-run", "Show the sizes and the memory, and run nothing", options.dry_run);
  line.flag("--json", "Print the result as one JSON object", json);
  add_text_options(line, options.text);
  line.group("Second moments");
  line.flag("--diagonal-only", "Gather none, as llama-imatrix does", options.diagonal_only);
  line.optional("--span", "N", "Keep them for pairs within N columns. Default: 4096", store(options.span, parse_count));
  line.optional("--max-size", "SIZE",
                "Experts get their own while OUT stays within SIZE. Default: 5% of BF16, at least 2G",
                store(options.max_size, parse_file_size));
  line.group("Checkpoints");
  line.optional("--type", "TYPE", "Run the model in this type, such as q8_0. Default: its own precision",
                store(options.type));
  add_lora_option(line, options.checkpoint, "Merge this LoRA adapter into the checkpoint");
  line.optional("--pre-tokenizer", "NAME", "As for convert", store(options.checkpoint.pre_tokenizer));
  line.flag("--prediction-layers", "As for convert", options.checkpoint.prediction_layers);
  add_runtime_options(line, options.runtime, options.work_folder, options.resources);
  line.examples(kCalibrateExamples);
  line.parse();
  return options;
}

int calibrate_command(CommandLine& line) {
  bool json = false;
  const CalibrateOptions options = parse_calibrate(line, json);
  const CalibrateReport report = calibrate_model(options, Console(json).observer);
  json ? print_json(report) : print_calibration(report);
  return 0;
}

}  // namespace togguf::cli
