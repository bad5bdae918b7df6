#include <algorithm>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/parsers.h"
#include "cli/runtime_options.h"
#include "cli/shared_options.h"
#include "cli/terminal.h"

namespace togguf::cli {
namespace {

void print_scores(const ScoreReport& report) {
  size_t width = report.reference.path.string().size();
  for (const ScoredFile& file : report.files) width = std::max(width, file.path.string().size());
  const auto print_row = [&](const ScoredFile& file, const std::string& comparison) {
    print_line(fmt::format("{:<{}}  {:<7} {:>9} {:>5.2f} {:>10.4f}  {}", file.path.string(), width, file.type,
                           format_bytes(file.bytes), file.bits_per_weight, file.perplexity, comparison));
  };
  print_line(fmt::format("{:<{}}  {:<7} {:>9} {:>5} {:>10}  {:<21} {:>9} {:>9} {:>11} {:>9}", "File", width, "Type",
                         "Size", "Bits", "Perplexity", "KL divergence", "Median", "99%", "Worst chunk", "Top token"));
  print_row(report.reference, "the reference");
  for (const ScoredFile& file : report.files) {
    const Divergence& divergence = file.divergence;
    print_row(file, fmt::format("{:<9.6f}+- {:<9.6f} {:>9.6f} {:>9.5f} {:>11.6f} {:>8.2f}%", divergence.mean,
                                divergence.error, divergence.median, divergence.percentile_99,
                                divergence.chunks.at(divergence.worst_chunk), 100 * file.top_token_agreement));
  }
  print_status(fmt::format("Scored {} in {} of {} in {}{}.", counted(report.scored_tokens, "token"),
                           counted(report.chunks, "chunk"), report.chunk_tokens, format_duration(report.totals.seconds),
                           report.logits_reused ? ", with the reference's kept predictions" : ""));
}

}  // namespace

ScoreOptions parse_score(CommandLine& line, bool& json) {
  ScoreOptions options;
  line.required("REFERENCE", "", "The unquantized model: a GGUF or a checkpoint", store(options.reference));
  line.repeated("FILE", "", "The GGUFs to score", append(options.files));
  line.optional("--logits", "FILE", "Keep the reference's predictions here, and use them again", store(options.logits));
  line.optional("--svg", "FILE", "Draw each file's size against its divergence", store(options.svg));
  add_lora_option(line, options.checkpoint, "Merge this LoRA adapter into the reference");
  line.optional("--pre-tokenizer", "NAME", "As for convert, if the reference is a checkpoint",
                store(options.checkpoint.pre_tokenizer));
  line.flag("--json", "Print the result as one JSON object, with each chunk's divergence", json);
  add_text_options(line, options.text);
  add_runtime_options(line, options.runtime, options.work_folder, options.resources);
  line.examples(
      "  togguf score ./Qwen3-8B qwen3-*.gguf --text heldout.txt --svg quality.svg\n"
      "  togguf score bf16.gguf q4.gguf --text heldout.txt --chunks 32 --logits bf16.logits");
  line.parse();
  return options;
}

int score_command(CommandLine& line) {
  bool json = false;
  const ScoreOptions options = parse_score(line, json);
  const ScoreReport report = score_models(options, Console(json).observer);
  json ? print_json(report) : print_scores(report);
  return 0;
}

}  // namespace togguf::cli
