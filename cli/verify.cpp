#include <algorithm>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/parsers.h"
#include "cli/shared_options.h"
#include "cli/terminal.h"
#include "togguf/verify.h"

namespace togguf::cli {
namespace {

void print_worst_tensors(std::span<const ComparedTensor> tensors) {
  constexpr size_t kShown = 10;
  print_line(fmt::format("  {:<36}{:<9}{:>8}{:>8}  worst expert", "worst tensors", "type", "error", "limit"));
  for (const ComparedTensor& tensor : tensors.first(std::min(kShown, tensors.size()))) {
    if (tensor.status == CheckStatus::skipped) break;
    const auto worst = std::ranges::max_element(tensor.expert_errors);
    const std::string expert =
        tensor.expert_errors.empty() ? "" : fmt::format("  {} ({:.4f})", worst - tensor.expert_errors.begin(), *worst);
    print_line(
        fmt::format("  {:<36}{:<9}{:>8.4f}{:>8.4f}{}", tensor.name, tensor.type, tensor.error, tensor.limit, expert));
  }
}

void print_file_report(const VerifiedFile& report) {
  print_line(report.file.string());
  for (const VerifiedLayer& layer : report.layers) {
    const bool only_a_reason = layer.checks.size() == 1 && layer.checks[0].name.empty();
    print_line(fmt::format("  {:<12}{}{}", layer.name,
                           layer.status == CheckStatus::failed ? "FAILED" : name_of(layer.status),
                           only_a_reason ? ": " + layer.checks[0].detail : ""));
    if (only_a_reason) continue;
    for (const Check& check : layer.checks)
      print_line(fmt::format("    {:<10} {:<8}{}", check.name, name_of(check.status), check.detail));
  }
  if (!report.tensors.empty()) print_worst_tensors(report.tensors);
}

// One row a file, one column a runtime.
void print_cross_load(std::span<const VerifiedFile> reports, std::span<const Path> runtimes) {
  std::string heading;
  for (size_t i = 1; i <= runtimes.size(); ++i) {
    print_line(fmt::format("runtime {}: {}", i, runtimes[i - 1].string()));
    heading += fmt::format("runtime {:<8}", i);
  }
  print_line(heading + "file");
  for (const VerifiedFile& report : reports) {
    std::string row;
    for (size_t i = 0; i < runtimes.size(); ++i) {
      const RuntimeAttempt attempt = i < report.attempts.size() ? report.attempts[i] : RuntimeAttempt();
      const char* reached = attempt.loads == CheckStatus::failed ? "does not load" : "not tried";
      if (attempt.parses != CheckStatus::skipped)
        reached = attempt.parses == CheckStatus::passed ? "only parses" : "does not parse";
      if (attempt.loads == CheckStatus::passed) reached = attempt.runs == CheckStatus::passed ? "runs" : "only loads";
      row += fmt::format("{:<16}", reached);
    }
    print_line(row + report.file.string());
  }
}

void print_verification(const VerifyReport& report) {
  for (const VerifiedFile& file : report.files) print_file_report(file);
  if (report.files.size() * report.runtimes.size() > 1) print_cross_load(report.files, report.runtimes);
  for (const VerifiedFile& file : report.files)
    print_line(fmt::format("Verdict: {}: {}", file.file.string(), file.verdict));
}

}  // namespace

VerifyOptions parse_verify(CommandLine& line, bool& json) {
  VerifyOptions options;
  line.repeated("FILE", "", "GGUF files, or folders of them; of splits, any", append(options.files));
  line.optional("--source", "SRC", "Compare every tensor with the checkpoint or GGUF that it was made from",
                store(options.source));
  add_lora_option(line, options.checkpoint, "An adapter that was merged into the source, as for convert");
  line.optional("--base", "DIR", "For a LoRA source, as for convert", store(options.checkpoint.base));
  line.optional("--pre-tokenizer", "NAME", "For the source, as for convert", store(options.checkpoint.pre_tokenizer));
  line.flag("--prediction-layers", "For the source, as for convert", options.checkpoint.prediction_layers);
  line.optional("--prune-layers", "N,N...", "The source's layers that convert left out",
                store(options.prune_layers, parse_layer_list));
  line.optional("--report", "FILE.html", "Write the results as one page", store(options.report));
  line.flag("--strict", "Fail a file if a check that applies to it could not be made", options.strict);
  line.flag("--json", "Print one JSON object", json);
  line.group("The runtime");
  line.repeated("--runtime", "DIR", "Where llama.cpp's llama-server is. Default: on PATH", append(options.runtimes));
  line.flag("--no-runtime", "Only the checks that need none", options.no_runtime);
  line.optional("--timeout", "SECONDS", "For each load and each options. Default: 600",
                store(options.timeout, parse_count));
  line.optional("--load-limit", "SIZE", "The largest model to load. Default: 90% of the free memory",
                store(options.load_limit, parse_file_size));
  add_resource_options(line, options.resources);
  line.examples(R"(  togguf verify model.gguf
  togguf verify model.gguf --source ./Qwen3-30B-A3B --report report.html
  togguf verify q4.gguf q8.gguf --runtime ~/llama.cpp/build --runtime /opt/older)");
  line.parse();
  return options;
}

int verify_command(CommandLine& line) {
  bool json = false;
  const VerifyOptions options = parse_verify(line, json);
  VerifyReport report = verify_models(options, Console().observer);
  for (VerifiedFile& file : report.files) {
    add_hints(file.notices);
    for (VerifiedLayer& layer : file.layers) {
      for (Check& check : layer.checks) check.detail = with_hint(check.code, check.detail);
    }
  }
  json ? print_json(report) : print_verification(report);
  return report.failed ? 1 : 0;
}

}  // namespace togguf::cli
