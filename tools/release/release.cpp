#include "tools/release/release.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "convert/delivery.h"
#include "convert/file_hook.h"
#include "convert/part.h"
#include "io/gguf/gguf.h"
#include "io/os/lock.h"
#include "io/os/new_file.h"
#include "io/store/http/retry.h"
#include "pipeline/plan/parts.h"
#include "pipeline/run.h"
#include "tools/release/command.h"
#include "tools/release/edit_folder.h"
#include "tools/release/evaluation.h"
#include "tools/release/ladder_plan.h"
#include "tools/release/made_files.h"
#include "tools/release/rungs.h"
#include "tools/release/side_files.h"
#include "tools/release/time_and_space.h"
#include "verify/verification.h"

namespace togguf::tools {
namespace {

using LadderItem = LadderPlan::Item;

Path work_folder_of(const ReleaseOptions& options) {
  const Path folder = (weakly_canonical(absolute(options.convert.output)) / "").parent_path();
  return options.work_folder.value_or(folder.string() + ".work");
}

class Release {
 public:
  Release(const ReleaseOptions& options, const Observer& observer)
      : options_(options),
        observer_(observer),
        session_(observer, options.convert.resources),
        folder_(options.convert.output),
        source_(options, notices_),
        work_(work_folder_of(options)),
        evaluation_(options, observer, work_, source_.source.model.metadata, source_.unquantized, notices_),
        rungs_(chosen_rungs(options.convert, notices_)) {
    convert::check_part(options.convert.part);
    convert::check_delivery(options.convert);
    if (options.score_chunks == 0) throw UsageError("a release scores at least one chunk");
  }

  ReleaseReport run() {
    // What can be refused is, before hours of calibration.
    complete_ladder();
    if (options_.convert.dry_run || evaluation_.calibrates()) plan_without_statistics();
    if (options_.convert.dry_run) {
      announce();
      report_.estimate = estimate_release(options_, evaluation_, source_.source.model.metadata, source_.unquantized,
                                          record(), observer_);
      return report();
    }
    create_directories(folder_);
    create_directories(work_);
    take_turn();
    evaluation_.prepare(*ledger_, notices_);
    plan_with_statistics();
    write_files();
    report_.finished = std::ranges::all_of(ladder_.items, [&](const LadderItem& item) { return is_settled(item); });
    if (report_.finished) finish();
    return report();
  }

 private:
  void announce() { session_.announce(std::exchange(notices_, {}), report_.notices); }

  // Parts take turns with all but the writing of their files. A run without parts refuses to wait.
  void take_turn() {
    const auto while_waiting = [stream = session_.quiet_stream()] { stream.throw_if_stopped(); };
    if (options_.convert.part.count > 1) {
      lock_.emplace(folder_ / kRecordName, while_waiting);
    } else if (!lock_) {
      lock_.emplace(folder_ / kRecordName);
    }
    const io::InputLog::Pause looking_at_outputs;
    ledger_.emplace(work_ / "ledger");
    announce();
  }

  void complete_ladder() {
    require_own_side_files(folder_, io::OutputGuard(inputs_));
    const io::InputLog::Pause looking_at_outputs;
    earlier_ = read_record(folder_);
    if (earlier_ && earlier_->source.name != source_.origin.name) {
      throw InputError(Code{"foreign-file"}, folder_, "holds the release of {}, not of {}; choose another folder",
                       earlier_->source.name, source_.origin.name);
    }
    if (rungs_.empty()) {
      const double bits = 8 * static_cast<double>(source_.unquantized.files[0].size) /
                          static_cast<double>(std::max(source_.weights, 1UL));
      rungs_ = usual_rungs(source_.weights, bits, evaluation_.calibrates() || options_.convert.quantize.imatrix);
    }
    if (!earlier_) return;
    for (const RecordedModel& item : earlier_->models) {
      const bool stays = !item.model.left_out_for.empty() || exists(folder_ / item.model.files[0].path);
      if (stays) add_rungs(rungs_, {item.choice});
    }
    edits_ = earlier_->edits;
    // A template that is given now is the later word.
    for (RecordedEdit& edit : edits_) {
      if (source_.request.edits.chat_template_text) edit.chat_template.reset();
    }
    std::erase(edits_, RecordedEdit());
  }

  void plan_without_statistics() {
    ReleaseOptions options = options_;
    options.convert.dry_run = true;
    try {
      ladder_ = plan_ladder(options, source_, rungs_, std::nullopt, session_);
    } catch (const Failure& failure) {
      if (options_.convert.dry_run || failure.code() != std::string_view("too-small-without-imatrix")) throw;
    }
    if (!options_.convert.dry_run) return;
    std::ranges::copy_if(ladder_.plan.notices, std::back_inserter(notices_), [&](const Notice& notice) {
      return !evaluation_.calibrates() || notice.code.find("imatrix") == std::string::npos;
    });
  }

  void plan_with_statistics() {
    const auto statistics = evaluation_.calibrates() ? std::optional(evaluation_.statistics()) : std::nullopt;
    ladder_ = plan_ladder(options_, source_, rungs_, statistics, session_);
    notices_.insert(notices_.end(), ladder_.plan.notices.begin(), ladder_.plan.notices.end());
    announce();
    guard_ = io::OutputGuard(inputs_);
    made_.emplace(ladder_.plan, earlier_, session_.quiet_stream());
    recall();
  }

  // Stands for the bytes of an item's files as they were made. Empty if they are not known.
  std::string id_of(const LadderItem& item) const {
    std::string id;
    for (const size_t file : item.files) {
      const std::optional<std::string> checksum = made_->checksum(*ledger_, file);
      if (!checksum) return "";
      id += *checksum;
    }
    return id;
  }

  void recall() {
    std::vector<RecordedModel> models;
    for (LadderItem& item : ladder_.items) {
      if (item.is_projector) continue;
      ReleasedModel& model = item.recorded.model;
      model.quality.reset();
      if (const std::string id = id_of(item); !id.empty()) evaluation_.recall_score(*ledger_, id, model, method_);
      models.push_back(item.recorded);
    }
    if (!options_.keep_all) mark_beaten(models);
    for (size_t i = 0; i < models.size(); ++i) ladder_.items[i].recorded = models[i];
  }

  static bool is_left_out(const LadderItem& item) { return !item.recorded.model.left_out_for.empty(); }

  bool is_settled(const LadderItem& item) {
    return is_left_out(item) ||
           std::ranges::all_of(item.files, [&](size_t file) { return made_->is_there(*ledger_, file); });
  }

  std::vector<size_t> files_to_write() {
    const Part part = options_.convert.part;
    const std::vector<size_t> share = pipeline::deal_files(ladder_.plan, part.count)[part.index].files;
    std::vector<size_t> files;
    for (const LadderItem& item : ladder_.items) {
      if (made_->can_be_trusted() && is_left_out(item)) continue;
      std::ranges::copy_if(item.files, std::back_inserter(files), [&](size_t file) {
        return std::ranges::binary_search(share, file) && !(made_->can_be_trusted() && made_->is_there(*ledger_, file));
      });
    }
    std::ranges::sort(files);
    return files;
  }

  void write_files() {
    const std::vector<size_t> files = files_to_write();
    if (files.empty()) return;
    for (const size_t file : files) {
      const Path& path = ladder_.plan.files[file].path;
      create_directories(path.parent_path());
      guard_.require_safe(path);
      if (exists(path)) withdraw_checksums(folder_);
    }
    if (options_.convert.part.count > 1) lock_.reset();
    pipeline::RunReport run;
    session_.run_resumably([&](const pipeline::StreamOptions& stream) {
      run = pipeline::run_plan(ladder_.plan, files, stream, {.unsplit_files = pipeline::Receipt::kept});
    });
    report_.totals = {
        .bytes_read = run.stream.bytes_read, .bytes_written = run.bytes_written, .bytes_resumed = run.bytes_resumed};
    notices_ = std::move(run.notices);
    take_turn();
    for (const size_t file : files) made_->note(*ledger_, file);
    recall();
  }

  void finish() {
    std::vector<size_t> files;
    for (const LadderItem& item : ladder_.items) {
      if (!is_left_out(item)) files.insert(files.end(), item.files.begin(), item.files.end());
    }
    session_.step("checksums");
    made_->take_checksums(*ledger_, files);
    recall();
    for (LadderItem& item : ladder_.items) {
      if (is_left_out(item)) continue;
      item.recorded.model.verdict = verdict_on(item);
      if (item.is_projector || item.recorded.model.quality || !evaluation_.unscored_because().empty()) continue;
      evaluation_.score(*ledger_, id_of(item), first_file_of(item), notices_);
    }
    recall();
    for (LadderItem& item : ladder_.items) is_left_out(item) ? leave_out(item) : complete(item);
    if (evaluation_.calibrates()) copy_imatrix();
    const ReleaseRecord finished = record();
    write_side_files(folder_, finished);
    announce();
    hand_on(finished);
  }

  const Path& first_file_of(const LadderItem& item) const { return ladder_.plan.files[item.files[0]].path; }

  // A remote source would be downloaded once more for each file, so there scoring stands in for the comparison.
  std::string verdict_on(const LadderItem& item) {
    const std::string key = fmt::format("verdict {} {}", id_of(item), options_.no_runtime);
    if (std::optional<std::string> verdict = ledger_->find(key)) return *std::move(verdict);
    const ConvertOptions& convert = options_.convert;
    const VerifyReport report = verify::run_verification(
        {.files = {first_file_of(item)},
         .source = io::is_remote(source_.source.path) ? std::nullopt : std::optional(convert.source),
         .checkpoint = convert.checkpoint,
         .prune_layers = convert.quantize.prune_layers,
         .no_runtime = options_.no_runtime,
         .resources = convert.resources},
        {.on_step = observer_.on_step, .on_progress = observer_.on_progress, .stop = observer_.stop});
    const VerifiedFile& file = report.files.at(0);
    for (const VerifiedLayer& layer : file.layers) {
      const auto failed = std::ranges::find(layer.checks, CheckStatus::failed, &Check::status);
      if (failed == layer.checks.end()) continue;
      throw InputError(Code{"check-failed"}, file.file, "cannot be released: {}: {}", layer.name, failed->detail);
    }
    ledger_->keep(key, file.verdict);
    return file.verdict;
  }

  void leave_out(LadderItem& item) {
    ReleasedModel& model = item.recorded.model;
    model.verdict.clear();
    for (const size_t file : item.files) {
      const Path& path = ladder_.plan.files[file].path;
      io::remove_file(path);
      pipeline::OutputNames(path).discard(pipeline::Receipt::dropped);
    }
    std::error_code not_empty;
    if (model.files[0].path.has_parent_path()) std::filesystem::remove(first_file_of(item).parent_path(), not_empty);
    notices_.push_back({"rung-left-out", fmt::format("{} is left out, because {} is smaller and better", model.type,
                                                     model.left_out_for)});
  }

  // Gives a new file the edits that the others have had, and takes down how the files are now.
  void complete(LadderItem& item) {
    const Path& first = first_file_of(item);
    const pipeline::StreamOptions stream = session_.quiet_stream();
    item.recorded.made_sha256 = *made_->checksum(*ledger_, item.files[0]);
    if (!item.is_projector && ledger_->digests({first}, stream)[0] == item.recorded.made_sha256) {
      for (const RecordedEdit& edit : edits_) apply_recorded_edit(first, edit);
    }
    ReleasedModel& model = item.recorded.model;
    model.bytes = 0;
    for (ReleasedFile& file : model.files) {
      file = {file.path, file_size(folder_ / file.path), ledger_->digests({folder_ / file.path}, stream)[0]};
      model.bytes += file.bytes;
    }
  }

  void copy_imatrix() {
    const Path name = source_.origin.name + "-imatrix.gguf";
    const pipeline::StreamOptions stream = session_.quiet_stream();
    const io::File from = io::File::open_to_read(evaluation_.plain_imatrix());
    imatrix_ = {name, from.size(), ledger_->digests({from.path()}, stream)[0]};
    if (exists(folder_ / name) && ledger_->digests({folder_ / name}, stream)[0] == imatrix_->sha256) return;
    guard_.require_safe(folder_ / name);
    io::NewFile copy(folder_ / name);
    const uint64_t magic = io::kGgufMagic.size();
    io::copy_bytes(from, magic, from.size() - magic, copy.file(), magic);
    copy.finish(io::kGgufMagic);
  }

  // Only files that passed, and the card last, so that it never points at a file that has not arrived.
  void hand_on(const ReleaseRecord& finished) {
    const DeliveryOptions& delivery = options_.convert.delivery;
    if (!delivery.program && !delivery.on_file) return;
    std::vector<FinishedFile> files;
    for (const LadderItem& item : ladder_.items) {
      if (is_left_out(item)) continue;
      for (const ReleasedFile& file : item.recorded.model.files) {
        files.push_back({folder_ / file.path, item.recorded.model.type, file.bytes, file.sha256});
      }
    }
    if (imatrix_) files.push_back({folder_ / imatrix_->path, "", imatrix_->bytes, imatrix_->sha256});
    for (const Path& name : side_file_names(finished)) files.push_back({folder_ / name, "", file_size(folder_ / name)});
    session_.step("delivering");
    const io::http::StopScope stop(observer_.stop);
    convert::FileHook hook(delivery);
    for (FinishedFile& file : files) {
      const std::string key = "delivered " + stamp_of_file(file.path);
      file.is_earlier = ledger_->find(key).has_value();
      hook(file);
      ledger_->keep(key, "yes");
    }
  }

  ReleaseRecord record() const {
    ReleaseRecord record = {.source = source_.origin, .method = method_, .imatrix = imatrix_, .edits = edits_};
    RecordedMethod& method = record.method;
    method.version = TOGGUF_VERSION;
    method.options = option_words(options_);
    method.unscored_because = evaluation_.unscored_because();
    if (const auto& given = options_.convert.quantize.imatrix) method.importance = given->filename();
    if (evaluation_.calibrates()) {
      std::vector<std::string> names;
      std::ranges::transform(options_.text.files, std::back_inserter(names), &Path::filename);
      method.importance = join(names);
    }
    for (const LadderItem& item : ladder_.items) {
      if (item.is_projector) {
        record.projector = item.recorded;
        continue;
      }
      record.models.push_back(item.recorded);
      const uint32_t build = ladder_.plan.files[item.files[0]].oldest_build.value_or(0);
      if (!is_left_out(item)) method.oldest_llama_cpp = std::max(method.oldest_llama_cpp, build);
    }
    return record;
  }

  ReleaseReport report() {
    const ReleaseRecord now = record();
    report_.folder = folder_;
    std::ranges::transform(now.models, std::back_inserter(report_.models), &RecordedModel::model);
    if (now.projector) report_.projector = now.projector->model;
    if (evaluation_.calibrates()) report_.other_files = {source_.origin.name + "-imatrix.gguf"};
    std::ranges::copy(side_file_names(now), std::back_inserter(report_.other_files));
    report_.totals.seconds = session_.seconds();
    return report_;
  }

  const ReleaseOptions& options_;
  const Observer& observer_;
  const convert::Session session_;
  const Path folder_;
  const io::InputLog inputs_;
  Notices notices_;  // not yet announced
  const ReleaseSource source_;
  const Path work_;
  const ReleaseEvaluation evaluation_;
  std::vector<RungChoice> rungs_;

  std::optional<ReleaseRecord> earlier_;
  std::vector<RecordedEdit> edits_;
  std::optional<io::Lock> lock_;
  std::optional<Ledger> ledger_;
  LadderPlan ladder_;
  io::OutputGuard guard_;
  std::optional<MadeFiles> made_;
  RecordedMethod method_;
  std::optional<ReleasedFile> imatrix_;
  ReleaseReport report_;
};

}  // namespace

ReleaseReport run_release(const ReleaseOptions& options, const Observer& observer) {
  return Release(options, observer).run();
}

}  // namespace togguf::tools
