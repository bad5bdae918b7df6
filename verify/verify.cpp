#include "verify/verify.h"

#include <fstream>
#include <set>

#include "io/gguf/container_format.h"
#include "io/os/input_log.h"
#include "io/os/machine.h"
#include "pipeline/plan/prune.h"
#include "pipeline/plan/source.h"
#include "verify/file/digests.h"
#include "verify/file/format_layer.h"
#include "verify/file/graph_layer.h"
#include "verify/runtime/runtime_layers.h"

namespace togguf::verify {
namespace {

uint64_t memory_for_a_runtime() {
  uint64_t available = UINT64_MAX;
  std::ifstream info("/proc/meminfo");
  for (std::string word; info >> word;) {
    if (uint64_t kibibytes = 0; word == "MemAvailable:" && info >> kibibytes) available = kibibytes << 10;
  }
  // The rest is for its cache and buffers.
  return std::min(available, io::cgroup_limits().memory.value_or(UINT64_MAX)) / 10 * 9;
}

bool is_projector(const Metadata& metadata) { return metadata.architecture() == "clip"; }

// Why a runtime cannot run such a file by itself, if so.
std::optional<std::string> why_no_model(const Metadata& metadata) {
  if (metadata.number(io::kContainerKey) == 1)
    return "a container of opaque files, which a standard runtime cannot run";
  if (is_projector(metadata)) return "a projector runs only beside its model";
  if (metadata.text("general.type") == "adapter") return "an adapter runs only beside its model";
  if (metadata.text("general.type") == "imatrix") return "an importance matrix is no model";
  return std::nullopt;
}

std::string judge_comparison(const SourceComparison& comparison) {
  std::vector<std::string> failures;
  for (const TensorComparison& tensor : comparison.tensors) {
    if (tensor.status == Status::failed) failures.push_back(tensor.name + ": " + tensor.cause);
  }
  if (!failures.empty()) throw Error("{}", first_of(failures));
  if (comparison.count(Status::passed) == 0) throw Error("the file and the source have no tensor in common");
  return fmt::format("{} tensors lose no more than their types should", comparison.count(Status::passed));
}

bool suggests_damage(const Notice& notice) {
  constexpr std::string_view kCodes[] = {"zeros-in-shard", "tokenizer-file-missing", "small-vocabulary",
                                         "empty-chat-template"};
  return std::ranges::count(kCodes, notice.code) > 0;
}

// A source that cannot be read is the caller's mistake, not the file's, so that throws.
void compare_source(const VerifyRequest& request, std::span<const io::GgufFile> splits,
                    const pipeline::StreamOptions& options, FileReport& report) {
  families::LoadOptions load = request.load;
  load.projector = is_projector(splits[0].metadata) && !io::is_gguf(*request.source);
  const io::InputLog inputs;
  pipeline::Source source = pipeline::load_source(*request.source, load);
  std::ranges::copy_if(source.notices, std::back_inserter(report.notices), suggests_damage);
  check_digests(std::set(inputs.paths()), options, *report.source, report);
  if (!is_projector(splits[0].metadata)) pipeline::prune_layers(source.model, request.pruned_layers, report.notices);
  report.source->check("weights", [&] {
    report.comparison = compare_with_source(splits, source.projector ? *source.projector : source.model, options);
    return judge_comparison(*report.comparison);
  });
  if (!report.comparison) return;
  report.bytes_read += report.comparison->bytes_read;
  std::vector<std::string> left_out;
  for (const TensorComparison& tensor : report.comparison->tensors) {
    if (tensor.status == Status::skipped) left_out.push_back(tensor.name + ": " + tensor.cause);
  }
  if (!left_out.empty()) report.source->skip("unmatched", first_of(left_out));
}

void skip_empty_layers(FileReport& report, const std::string& reason, const std::string& code = "") {
  for (Layer* layer : {&report.graph, &report.dispatch, &report.cross_load, &report.serving}) {
    if (layer->checks.empty()) layer->skip("", reason, code);
  }
}

void run_if_possible(const VerifyRequest& request, std::span<const io::GgufFile> splits, bool cross_load,
                     const pipeline::StreamOptions& options, FileReport& report) {
  std::error_code missing;
  uint64_t bytes = splits.empty() ? file_size(report.file, missing) : 0;
  if (missing) return;
  for (const io::GgufFile& split : splits) bytes += split.file->size;
  if (io::is_remote(report.file)) {
    const std::string reason = "a runtime loads only local files";
    if (!report.graph.checks.empty()) report.graph.skip("load", reason, "remote-file");
    if (!report.format.failed() && !report.graph.failed()) skip_empty_layers(report, reason, "remote-file");
    return;
  }
  const uint64_t room = request.largest_load.value_or(memory_for_a_runtime());
  if (request.runtimes.empty() || bytes > room) {
    const std::string reason = request.runtimes.empty() ? "no runtime"
                                                        : fmt::format("{} is too large to load in {}",
                                                                      format_bytes(bytes), format_bytes(room));
    const std::string code = request.runtimes.empty() ? "no-runtime" : "too-large-to-load";
    if (!report.graph.checks.empty()) report.graph.skip("load", reason, code);
    if (!report.format.failed() && !report.graph.failed()) skip_empty_layers(report, reason, code);
    return;
  }
  std::vector<Runtime> runtimes;
  runtimes.reserve(request.runtimes.size());
  for (const Path& program : request.runtimes) runtimes.push_back({program, request.time_limit, options});
  // A fork's runtime may read what togguf cannot.
  const Metadata unread;
  check_in_runtimes(report.file, splits.empty() ? unread : splits[0].metadata, runtimes, cross_load, report);
}

void verify_model(const VerifyRequest& request, std::span<const io::GgufFile> splits, bool cross_load,
                  const pipeline::StreamOptions& options, FileReport& report) {
  if (request.source) report.source = Layer{"source"};
  if (!splits.empty()) {
    if (request.source) compare_source(request, splits, options, report);
    check_finite(splits, options, report);
    check_chat_templates(splits[0].metadata, report.format);
    std::set<Path> paths;
    for (const io::GgufFile& split : splits) paths.insert(split.file->path);
    check_digests(paths, options, report.format, report);
    if (splits[0].metadata.number(io::kContainerKey) == 1) {
      report.format.check("container", [&] {
        return fmt::format("a valid container of {} files", io::read_container(splits).paths.size());
      });
    }
    if (const auto reason = why_no_model(splits[0].metadata)) return skip_empty_layers(report, *reason, kNotApplicable);
    if (!report.format.failed()) check_graph_statically(splits, report.graph, report.notices);
  } else if (request.source) {
    report.source->skip("", "the format layer failed");
  }
  if (!cross_load) report.cross_load.skip("", "needs several files or several runtimes", kNotApplicable);
  run_if_possible(request, splits, cross_load, options, report);
  for (const Layer* layer : report.layers()) {
    if (layer->failed()) return skip_empty_layers(report, fmt::format("the {} layer failed", layer->name));
  }
}

}  // namespace

std::vector<FileReport> verify_files(const VerifyRequest& request, const pipeline::StreamOptions& options) {
  std::vector<FileReport> reports;
  // "model-*.gguf" names one model many times.
  std::set<Path> seen;
  for (const Path& file : request.files) {
    if (seen.contains(file)) continue;
    FileReport& report = reports.emplace_back(FileReport{file});
    const std::vector<io::GgufFile> splits = check_headers(file, report.format);
    for (const io::GgufFile& split : splits) seen.insert(split.file->path);
    if (!splits.empty()) report.file = splits[0].file->path;
    const bool other_models =
        std::ranges::any_of(request.files, [&](const Path& other) { return other != file && !seen.contains(other); });
    verify_model(request, splits, other_models || reports.size() > 1 || request.runtimes.size() > 1, options, report);
  }
  return reports;
}

}  // namespace togguf::verify
