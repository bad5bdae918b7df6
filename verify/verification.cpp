#include "verify/verification.h"

#include "convert/request.h"
#include "convert/session.h"
#include "convert/side_file.h"
#include "io/gguf/model_files.h"
#include "io/store/hub_cache.h"
#include "verify/html_report.h"
#include "verify/runtime/server.h"
#include "verify/verify.h"

namespace togguf::verify {
namespace {

std::vector<Path> with_folders_listed(const std::vector<Path>& named) {
  std::vector<Path> files;
  for (const Path& path : named) {
    const bool is_folder = !io::is_remote(path) && is_directory(path);
    std::ranges::copy(is_folder ? io::models_in_folder(path, io::Projectors::included) : std::vector{path},
                      std::back_inserter(files));
  }
  return files;
}

VerifyRequest verify_request_of(const VerifyOptions& options) {
  if (options.files.empty()) throw UsageError("name a GGUF to verify");
  if (options.no_runtime && !options.runtimes.empty()) {
    throw UsageError(Code{"runtime-and-none"}, "a runtime was both named and ruled out");
  }
  VerifyRequest request = {.files = with_folders_listed(options.files),
                           .source = options.source ? std::optional(io::locate_source(*options.source)) : std::nullopt,
                           .load = convert::load_options_of(options.checkpoint),
                           .pruned_layers = convert::sorted_layers(options.prune_layers),
                           .time_limit = options.timeout,
                           .largest_load = options.load_limit};
  for (const Path& place : options.runtimes) request.runtimes.push_back(find_server_in(place));
  if (const auto found = find_server_on_path(); found && options.runtimes.empty() && !options.no_runtime) {
    request.runtimes.push_back(*found);
  }
  return request;
}

void judge(const FileReport& report, bool strict, VerifiedFile& file) {
  std::vector<std::string> failed;
  std::vector<std::string> unchecked;
  for (const Layer* layer : report.layers()) {
    const auto was_left_undone = [](const Check& check) {
      return check.status == Status::skipped && check.code != kNotApplicable;
    };
    if (layer->failed()) failed.emplace_back(layer->name);
    if (std::ranges::any_of(layer->checks, was_left_undone)) unchecked.emplace_back(layer->name);
  }
  file.failed = !failed.empty() || (strict && !unchecked.empty());
  if (!failed.empty()) {
    file.verdict = "FAILED in " + join(failed);
  } else if (!unchecked.empty()) {
    file.verdict = fmt::format("{}, but these were not fully checked: {}",
                               strict ? "FAILED: no fault was found" : "no fault was found", join(unchecked));
  } else {
    file.verdict = "passed every check that applies";
  }
  if (failed.empty() && !report.source) file.verdict += "; the weights were not compared with a source";
}

VerifiedFile verified_file_of(const FileReport& report, bool strict) {
  VerifiedFile file = {.file = report.file, .attempts = report.attempts, .rates = report.rates};
  judge(report, strict, file);
  for (const Layer* layer : report.layers())
    file.layers.push_back({std::string(layer->name), layer->status(), layer->checks});
  if (!report.comparison) return file;
  for (const TensorComparison& tensor : report.comparison->tensors) {
    file.tensors.push_back({tensor.name, std::string(name_of(tensor.type)), tensor.status, tensor.cause, tensor.error,
                            tensor.limit, tensor.expert_errors, tensor.failed_experts});
  }
  return file;
}

}  // namespace

VerifyReport run_verification(const VerifyOptions& options, const Observer& observer) {
  const convert::Session session(observer, options.resources);
  const VerifyRequest request = verify_request_of(options);
  const io::InputLog inputs;
  std::optional<convert::SideFile> page;
  if (options.report) {
    // What is known now is refused before the long work, and the rest once it has been read.
    for (const Path& file : request.files) io::InputLog::note(file);
    for (const Path& program : request.runtimes) io::InputLog::note(program);
    if (request.source && is_directory(*request.source)) io::InputLog::note(*request.source / "config.json");
    page = {.path = *options.report, .own_start = "<!doctype html>"};
    page->require_safe(io::OutputGuard(inputs));
  }

  session.step("verifying");
  const std::vector<FileReport> reports = verify_files(request, session.stream());
  VerifyReport result = {.runtimes = request.runtimes};
  for (const FileReport& report : reports) {
    VerifiedFile& file = result.files.emplace_back(verified_file_of(report, options.strict));
    session.announce(report.notices, file.notices);
    result.failed |= file.failed;
    result.totals.bytes_read += report.bytes_read;
  }
  if (page) {
    const std::string html = html_report(reports);
    page->write(html, io::OutputGuard(inputs));
    result.totals.bytes_written = html.size();
  }
  result.totals.seconds = session.seconds();
  return result;
}

}  // namespace togguf::verify
