#include "verify/verify.h"

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/hints.h"
#include "cli/progress.h"
#include "cli/shared_options.h"
#include "cli/side_file.h"
#include "cli/terminal.h"
#include "io/store/hub_cache.h"
#include "pipeline/plan/prune.h"
#include "verify/html_report.h"
#include "verify/runtime/server.h"

namespace togguf::cli {
namespace {

using verify::FileReport;
using verify::Status;

nlohmann::json layer_json(const verify::Layer& layer) {
  nlohmann::json checks = nlohmann::json::array();
  for (const verify::Check& check : layer.checks) {
    checks.push_back(
        {{"name", check.name}, {"status", name_of(check.status)}, {"detail", with_hint(check.code, check.detail)}});
  }
  return {{"status", name_of(layer.status())}, {"checks", checks}};
}

nlohmann::json file_report_json(const FileReport& report) {
  nlohmann::json object = {
      {"file", report.file.string()}, {"failed", report.failed()}, {"warnings", shown_texts(report.notices)}};
  for (const verify::Layer* layer : report.layers()) object["layers"][layer->name] = layer_json(*layer);
  nlohmann::json& runtimes = object["runtimes"] = nlohmann::json::array();
  for (const verify::Attempt& attempt : report.attempts) {
    runtimes.push_back({{"runtime", attempt.runtime.string()},
                        {"parses", name_of(attempt.parses)},
                        {"loads", name_of(attempt.loads)},
                        {"runs", name_of(attempt.runs)}});
  }
  if (report.rates)
    object["tokens_per_second"] = {{"prefill", report.rates->prefill}, {"decode", report.rates->decode}};
  if (!report.comparison) return object;
  for (const verify::TensorComparison& tensor : report.comparison->tensors) {
    object["tensors"].push_back({{"name", tensor.name},
                                 {"type", name_of(tensor.type)},
                                 {"status", name_of(tensor.status)},
                                 {"cause", tensor.cause},
                                 {"error", tensor.error},
                                 {"limit", tensor.limit},
                                 {"expert_errors", tensor.expert_errors},
                                 {"failed_experts", tensor.failed_experts}});
  }
  return object;
}

void print_worst_tensors(const verify::SourceComparison& comparison) {
  constexpr size_t kShown = 10;
  print_line(fmt::format("  {:<36}{:<9}{:>8}{:>8}  worst expert", "worst tensors", "type", "error", "limit"));
  for (const verify::TensorComparison& tensor :
       std::span(comparison.tensors).first(std::min(kShown, comparison.tensors.size()))) {
    if (tensor.status == Status::skipped) break;
    const auto worst = std::ranges::max_element(tensor.expert_errors);
    const std::string expert =
        tensor.expert_errors.empty() ? "" : fmt::format("  {} ({:.4f})", worst - tensor.expert_errors.begin(), *worst);
    print_line(fmt::format("  {:<36}{:<9}{:>8.4f}{:>8.4f}{}", tensor.name, name_of(tensor.type), tensor.error,
                           tensor.limit, expert));
  }
}

void print_file_report(const FileReport& report) {
  print_line(report.file.string());
  for (const verify::Layer* layer : report.layers()) {
    const bool only_a_reason = layer->checks.size() == 1 && layer->checks[0].name.empty();
    print_line(fmt::format("  {:<12}{}{}", layer->name, layer->failed() ? "FAILED" : name_of(layer->status()),
                           only_a_reason ? ": " + with_hint(layer->checks[0].code, layer->checks[0].detail) : ""));
    if (only_a_reason) continue;
    for (const verify::Check& check : layer->checks)
      print_line(
          fmt::format("    {:<10} {:<8}{}", check.name, name_of(check.status), with_hint(check.code, check.detail)));
  }
  if (report.comparison) print_worst_tensors(*report.comparison);
  print_notices(report.notices);
}

// One row a file, one column a runtime.
void print_cross_load(std::span<const FileReport> reports, std::span<const Path> runtimes) {
  std::string heading;
  for (size_t i = 1; i <= runtimes.size(); ++i) {
    print_line(fmt::format("runtime {}: {}", i, runtimes[i - 1].string()));
    heading += fmt::format("runtime {:<8}", i);
  }
  print_line(heading + "file");
  for (const FileReport& report : reports) {
    std::string row;
    for (size_t i = 0; i < runtimes.size(); ++i) {
      const verify::Attempt attempt = i < report.attempts.size() ? report.attempts[i] : verify::Attempt();
      const char* reached = attempt.loads == Status::failed ? "does not load" : "not tried";
      if (attempt.parses != Status::skipped)
        reached = attempt.parses == Status::passed ? "only parses" : "does not parse";
      if (attempt.loads == Status::passed) reached = attempt.runs == Status::passed ? "runs" : "only loads";
      row += fmt::format("{:<16}", reached);
    }
    print_line(row + report.file.string());
  }
}

}  // namespace

int verify_command(CommandLine& line) {
  verify::VerifyRequest request;
  pipeline::StreamOptions stream;
  std::vector<Path> places;
  std::optional<Path> page_path;
  bool no_runtime = false;
  bool json = false;
  line.repeated("FILE", "", "GGUF files; of splits, any", append(request.files));
  line.optional("--source", "SRC", "Compare every tensor with the checkpoint or GGUF that it was made from",
                store(request.source));
  line.optional("--base", "DIR", "For a LoRA source, as for convert", store(request.load.base));
  line.optional("--pre-tokenizer", "NAME", "For the source, as for convert", store(request.load.pre_tokenizer));
  line.flag("--prediction-layers", "For the source, as for convert", request.load.prediction_layers);
  line.optional("--prune-layers", "N,N...", "The source's layers that convert left out",
                store(request.pruned_layers, pipeline::parse_layer_list));
  line.optional("--report", "FILE.html", "Write the results as one page", store(page_path));
  line.flag("--json", "Print one JSON object", json);
  line.group("The runtime");
  line.repeated("--runtime", "DIR", "Where llama.cpp's llama-server is. Default: on PATH", append(places));
  line.flag("--no-runtime", "Only the checks that need none", no_runtime);
  line.optional("--timeout", "SECONDS", "For each load and each request. Default: 600",
                store(request.time_limit, parse_count));
  line.optional("--load-limit", "SIZE", "The largest model to load. Default: 90% of the free memory",
                store(request.largest_load, parse_file_size));
  add_stream_options(line, stream);
  line.examples(R"(  togguf verify model.gguf
  togguf verify model.gguf --source ./Qwen3-30B-A3B --report report.html
  togguf verify q4.gguf q8.gguf --runtime ~/llama.cpp/build --runtime /opt/older)");
  line.parse();

  if (request.files.empty()) throw UsageError("name a GGUF to verify");
  if (no_runtime && !places.empty()) throw UsageError("--runtime and --no-runtime exclude each other");
  const Path source = request.source ? io::locate_source(*request.source) : Path();
  std::optional<SideFile> page;
  if (page_path) page.emplace(*page_path, source, "<!doctype html>");
  for (const Path& place : places) request.runtimes.push_back(verify::find_server_in(place));
  if (const auto found = verify::find_server_on_path(); found && places.empty() && !no_runtime)
    request.runtimes.push_back(*found);

  const Stopwatch stopwatch;
  std::vector<FileReport> reports;
  with_progress(stream,
                [&](const pipeline::StreamOptions& options) { reports = verify::verify_files(request, options); });
  const bool failed = std::ranges::any_of(reports, &FileReport::failed);
  const std::string html = page ? verify::html_report(reports) : "";
  if (json) {
    uint64_t bytes_read = 0;
    for (const FileReport& report : reports) bytes_read += report.bytes_read;
    nlohmann::json object = run_json(stopwatch.seconds(), bytes_read, html.size());
    object["failed"] = failed;
    for (const FileReport& report : reports) object["files"].push_back(file_report_json(report));
    print_json(object);
  } else {
    for (const FileReport& report : reports) print_file_report(report);
    if (reports.size() * request.runtimes.size() > 1) print_cross_load(reports, request.runtimes);
  }
  if (page) page->write(html);
  return failed ? 1 : 0;
}

}  // namespace togguf::cli
