#include "tools/release/ladder_plan.h"

#include <algorithm>

#include "convert/planning.h"
#include "convert/request.h"
#include "tools/release/origin.h"
#include "tools/release/rungs.h"

namespace togguf::tools {
namespace {

// The Hub asks for files under 50 GB.
constexpr uint64_t kReleaseSplitBytes = 48'000'000'000;

void require_release_options(const ConvertOptions& options) {
  if (options.source.empty()) throw UsageError("a release needs a source");
  if (options.output.empty()) throw UsageError(Code{"needs-output"}, "a release needs a folder");
  if (io::is_remote(options.output)) {
    throw UsageError(Code{"output-on-hub"}, "{}: a release is made in a local folder", options.output.string());
  }
  if (options.mmproj || options.keep_split || options.split_max_tensors || options.no_tensor_first_split ||
      options.quantize.save_recipe || options.plan || options.save_plan) {
    throw UsageError("a release names its projector, cuts its splits by size, and saves neither recipe nor plan");
  }
  if (options.split_max_size == 0U) throw UsageError("a split's limit cannot be 0");
}

pipeline::Source load_with_any_projector(const pipeline::Request& request) {
  pipeline::Source source = pipeline::load_source(request.source, request.load);
  const auto tells_of_a_tower = [](const Notice& notice) {
    return notice.code == "vision-tower-left-out" || notice.code == "audio-tower-not-asked-for";
  };
  if (std::ranges::none_of(source.notices, tells_of_a_tower)) return source;
  families::LoadOptions options = request.load;
  options.projector = true;
  source = {};
  return pipeline::load_source(request.source, options);
}

void describe_files(LadderPlan::Item& item, const pipeline::Plan& plan, const Path& folder) {
  ReleasedModel& model = item.recorded.model;
  uint64_t weights = 0;
  uint64_t headers = 0;
  for (const size_t index : item.files) {
    const pipeline::PlannedFile& file = plan.files[index];
    model.type = file.type_name;
    model.files.push_back({file.path.native().substr((folder / "").native().size()), file.size});
    model.bytes += file.size;
    headers += file.header.size();
    for (size_t i = file.first_tensor; i < file.end_tensor; ++i) weights += element_count(plan.tensors[i].view.shape());
  }
  model.bits_per_weight = 8 * static_cast<double>(model.bytes - headers) / static_cast<double>(std::max(weights, 1UL));
}

}  // namespace

ReleaseSource::ReleaseSource(const ReleaseOptions& options, Notices& notices) {
  const ConvertOptions& convert = options.convert;
  require_release_options(convert);
  QuantizeOptions quantize = convert.quantize;
  if (!quantize.imatrix && !options.text.files.empty()) quantize.include_weights = quantize.exclude_weights = {};
  request = convert::request_of(convert.checkpoint, quantize, convert.edits, notices);
  request.source = convert.source;
  source = load_with_any_projector(request);
  if (source.model.metadata.text("general.type") == "adapter") {
    throw InputError(Code{"release-of-adapter"}, source.path, "is a LoRA adapter, which a release can only merge");
  }
  origin = describe_origin(options, source);
  unquantized = pipeline::make_plan({.source = request.source, .output = "unquantized.gguf"}, source);
  for (const pipeline::PlannedTensor& tensor : unquantized.tensors) weights += element_count(tensor.view.shape());
}

LadderPlan plan_ladder(const ReleaseOptions& options, const ReleaseSource& source, const std::vector<RungChoice>& rungs,
                       const std::optional<Path>& statistics, const convert::Session& session) {
  const ConvertOptions& convert = options.convert;
  const Path& folder = convert.output;
  pipeline::Request request = source.request;
  if (statistics) {
    QuantizeOptions quantize = convert.quantize;
    quantize.imatrix = statistics;
    Notices repeated;
    request.imatrix = convert::request_of(convert.checkpoint, quantize, {}, repeated).imatrix;
  }
  request.recipe.allow_missing_imatrix = convert.dry_run;
  request.types.clear();
  std::ranges::transform(rungs, std::back_inserter(request.rungs), planned_rung);

  // By the source's size, so that one more type moves no file.
  const uint64_t split_bytes = convert.split_max_size.value_or(kReleaseSplitBytes);
  const bool is_large = std::max(source.unquantized.files[0].size, 2 * source.weights) > split_bytes;
  const std::string file_name = source.origin.name + "-{type}.gguf";
  request.output = is_large ? folder / "{type}" / file_name : folder / file_name;
  request.splits.max_size = split_bytes;
  if (source.source.projector) {
    request.projector_output = folder / ("mmproj-" + file_name);
    request.projector_type = convert::checked_file_types({convert.mmproj_type.value_or("auto")})[0];
  }

  LadderPlan ladder = {convert::choose_plan(request, source.source, std::nullopt, session.quiet_stream()).plan};
  const std::vector<pipeline::PlannedFile>& files = ladder.plan.files;
  for (size_t file = 0; file < files.size(); ++file) {
    if (file == 0 || files[file].whole != files[file - 1].whole) {
      const size_t rung = ladder.items.size();
      ladder.items.push_back(
          {.recorded = {rung < rungs.size() ? rungs[rung] : RungChoice()}, .is_projector = rung >= rungs.size()});
    }
    ladder.items.back().files.push_back(file);
  }
  for (LadderPlan::Item& item : ladder.items) describe_files(item, ladder.plan, folder);
  std::ranges::sort(ladder.items, {}, [](const LadderPlan::Item& item) {
    return std::tuple(item.is_projector, UINT64_MAX - item.recorded.model.bytes, item.recorded.model.type);
  });
  return ladder;
}

}  // namespace togguf::tools
