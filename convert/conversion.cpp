#include "convert/conversion.h"

#include <algorithm>

#include "convert/delivery.h"
#include "convert/planning.h"
#include "convert/request.h"
#include "convert/saved_plan.h"
#include "io/os/machine.h"
#include "io/store/blob_digest.h"
#include "pipeline/plan/parts.h"
#include "pipeline/run.h"

namespace togguf::convert {
namespace {

std::vector<ConvertedFile> files_of(const pipeline::Plan& plan) {
  std::vector<ConvertedFile> files;
  files.reserve(plan.files.size());
  for (const pipeline::PlannedFile& file : plan.files) {
    files.push_back(
        {.path = file.path, .type = file.type_name, .bytes = file.size, .oldest_llama_cpp = file.oldest_build});
  }
  for (size_t index = 0; index < plan.tensors.size(); ++index) {
    const pipeline::PlannedTensor& tensor = plan.tensors[index];
    const uint64_t weights = element_count(tensor.view.shape());
    for (const pipeline::Placement& placement : tensor.placements) {
      ConvertedFile& file = files[placement.file];
      file.weights += weights;
      file.tensors.push_back({tensor.name, tensor.view.shape(), std::string(name_of(placement.type)),
                              byte_size(placement.type, weights), index});
    }
  }
  for (size_t index = 0; index < files.size(); ++index) {
    ConvertedFile& file = files[index];
    const uint64_t bits = 8 * (file.bytes - plan.files[index].header.size());
    if (file.weights > 0) file.bits_per_weight = static_cast<double>(bits) / static_cast<double>(file.weights);
  }
  return files;
}

// Any other missing folder is more likely a slip.
void make_type_folder(const Path& pattern, const Path& file) {
  const std::string folder = pattern.parent_path();
  const size_t type = folder.find("{type}");
  if (type == std::string::npos) return;
  const Path fixed = Path(folder.substr(0, type)).parent_path();
  if ((fixed.empty() || is_directory(fixed)) && file.has_parent_path()) create_directories(file.parent_path());
}

}  // namespace

Conversion::Conversion(ConvertOptions options, const Session& session) : options_(std::move(options)) {
  const io::InputLog inputs;
  Notices notices;
  pipeline::Request request = request_of(options_, notices);
  check_delivery(options_);
  const SavedPlan saved_plan(options_);
  pipeline::Source source = pipeline::load_source(request);
  if (options_.keep_split) keep_splits(request, source);
  ChosenPlan chosen = choose_plan(request, std::move(source), std::nullopt, session.quiet_stream());
  plan_ = std::move(chosen.plan);
  guard_ = io::OutputGuard(inputs);
  io::notice_changed_small_blobs(inputs, notices);
  if (const auto& recipe = options_.quantize.save_recipe) save_recipes(*recipe, chosen.recipes, plan_, guard_);

  report_ = {.files = files_of(plan_), .part = options_.part, .fitted_rules = std::move(chosen.fitted_rules)};
  for (const pipeline::Share& share : pipeline::deal_files(plan_, options_.part.count)) {
    report_.parts.push_back(
        {share.files, share.bytes_read, share.bytes_written, pipeline::shards_of(plan_, share.files)});
  }
  saved_plan.finish(plan_, report_.share().shards, guard_);
  notices.insert(notices.end(), plan_.notices.begin(), plan_.notices.end());
  if (plan_.files.size() < options_.part.count) {
    notices.push_back({"idle-parts", fmt::format("{} parts share {} files, so some have nothing to do",
                                                 options_.part.count, plan_.files.size())});
  }
  session.announce_fitted(report_.fitted_rules);
  session.announce(notices, report_.notices);
  if (options_.dry_run) {
    report_.planned_memory = pipeline::planned_memory(plan_, report_.share().files, session.stream());
  }
}

void Conversion::run(const Session& session) {
  const std::vector<size_t>& files = report_.share().files;
  // Every part refuses what any would.
  for (const pipeline::PlannedFile& file : plan_.files) {
    if (pipeline::is_in_bucket(file)) {
      guard_.require_safe_object(file.path);
      continue;
    }
    make_type_folder(options_.output, file.path);
    guard_.require_safe(file.path);
    if (file.is_split()) guard_.require_safe_beside(file.whole);
  }
  pipeline::RunReport run;
  session.run_resumably([&](const pipeline::StreamOptions& stream) {
    Delivery delivery(options_, plan_, files, session, stream);
    run = delivery.run();
    report_.checksum_lists = delivery.checksum_lists();
  });
  session.announce(run.notices, report_.notices);
  for (const size_t file : files) report_.files[file].waiting = std::ranges::count(run.waiting_files, file) > 0;
  report_.stream = facts_of(run.stream);
  report_.totals = {
      .bytes_read = run.stream.bytes_read, .bytes_written = run.bytes_written, .bytes_resumed = run.bytes_resumed};
}

ConvertReport run_conversion(const ConvertOptions& options, const Observer& observer) {
  const Session session(observer, options.resources);
  Conversion conversion(options, session);
  if (!options.dry_run) conversion.run(session);
  ConvertReport report = conversion.report();
  report.totals.seconds = session.seconds();
  report.peak_memory = io::peak_resident_bytes();
  return report;
}

}  // namespace togguf::convert
