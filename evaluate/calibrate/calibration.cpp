#include "evaluate/calibrate/calibration.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <utility>

#include "base/sha256.h"
#include "base/text.h"
#include "convert/part.h"
#include "evaluate/calibrate/coverage.h"
#include "evaluate/calibrate/statistics_writer.h"
#include "evaluate/runner/find_runtime.h"
#include "evaluate/runner/memory_plan.h"
#include "evaluate/runner/pass_progress.h"
#include "evaluate/text/chunks.h"
#include "io/os/lock.h"
#include "io/os/machine.h"
#include "io/store/output_guard.h"
#include "pipeline/stream/workers.h"
#include "quant/importance/moments_layout.h"
#include "quant/recipe/tensor_roles.h"

namespace togguf::evaluate {
namespace {

CalibrateOptions checked(CalibrateOptions options) {
  convert::check_part(options.part);
  const auto numbered = [&](const Path& path) {
    return replace_all(path.string(), "{part}", std::to_string(options.part.index + 1));
  };
  options.output = numbered(options.output);
  if (options.plain_imatrix) options.plain_imatrix = numbered(*options.plain_imatrix);
  check_text_options(options.text);
  if (options.span == 0 || options.span % quant::kSpanMultiple != 0 || options.span > quant::kWidestSpan) {
    throw UsageError("a span is a multiple of {} up to {}, not {}", quant::kSpanMultiple, quant::kWidestSpan,
                     options.span);
  }
  if (options.dry_run) return options;
  if (options.output.empty()) throw UsageError(Code{"needs-output"}, "there is nowhere to write the statistics");
  if (options.text.files.empty()) throw UsageError(Code{"needs-text"}, "there is no text to calibrate on");
  for (const Path& path : {options.output, options.plain_imatrix.value_or(""), options.work_folder.value_or("")}) {
    if (io::is_remote(path)) throw UsageError("{}: statistics are written only to local files", path.string());
  }
  if (options.plain_imatrix &&
      weakly_canonical(absolute(*options.plain_imatrix)) == weakly_canonical(absolute(options.output))) {
    throw UsageError("the statistics and the plain importance matrix cannot both be {}", options.output.string());
  }
  return options;
}

// One slip of the hand would replace a model with statistics.
void require_no_model(const Path& output) {
  const io::InputLog::Pause looking_at_an_output;
  if (!io::is_gguf(output)) return;
  try {
    if (io::read_gguf(output).metadata.architecture().empty()) return;
  } catch (const InputError&) {
    return;
  }
  throw InputError(output, "is a model, which statistics would replace; choose another output");
}

class Calibration {
 public:
  Calibration(const CalibrateOptions& options, const convert::Session& session)
      : options_(checked(options)),
        session_(session),
        memory_(options.resources),
        texts_(options.text),
        model_(options.source, options.checkpoint, options.type, session),
        report_{.output = options_.output, .model_bytes = 2 * model_.weights(), .part = options.part} {
    announce(model_.notices());
  }

  CalibrateReport plan_only() {
    const uint64_t length = options_.text.chunk_tokens;
    const uint64_t chunks = options_.text.chunks.value_or(0);
    report_.chunks = divide_up(chunks - std::min<uint64_t>(chunks, options_.part.index), options_.part.count);
    plan(expected_rehearsal(model_.metadata(), model_.tensors(), length),
         chunks > 0 ? std::optional(chunks * length) : std::nullopt, /*most_chunks=*/256);
    report_.tensors = calibrated_tensors(plan_, nullptr);
    return std::move(report_);
  }

  CalibrateReport run() {
    claim_outputs();
    const Path program = runtime_program(options_.runtime, session_);
    try {
      const Rehearsal rehearsal = start_runtime(program);
      plan(rehearsal, take_chunks(), runner_->loaded().most_chunks);
      gather_and_write();
    } catch (const Interrupted& interruption) {
      throw interruption.with({"interrupted-resumable"});
    } catch (const Failure& failure) {
      // Bad input would only fail again, and a converted model is large.
      if (failure.kind() == ErrorKind::input && !io::is_present(SumFile::journal_of(work_file("sums")))) remove_work();
      throw;
    }
    remove_work();
    return std::move(report_);
  }

 private:
  void announce(const Notices& notices) { session_.announce(notices, report_.notices); }

  Path work_file(std::string_view kind) const {
    return options_.work_folder.value_or(io::folder_of(options_.output)) /
           fmt::format("{}.togguf-{}", options_.output.filename().string(), kind);
  }

  void claim_outputs() {
    const io::OutputGuard guard(inputs_);
    std::vector<Path> outputs = {options_.output};
    if (options_.plain_imatrix) outputs.push_back(*options_.plain_imatrix);
    for (const Path& output : outputs) {
      guard.require_safe(output);
      require_no_model(output);
    }
    guard.require_unread(work_file("model"));
    guard.require_unread(work_file("sums"));
    outputs.push_back(work_file("sums"));
    for (const Path& output : outputs) locks_.emplace_back(output);
  }

  void remove_work() const {
    SumFile::remove(work_file("sums"));
    RunnableModel::remove_conversion(work_file("model"));
  }

  Rehearsal start_runtime(const Path& program) {
    runner_.emplace(program, session_);  // before a long conversion, in case it does not start
    report_.runtime = runner_->facts();
    const Path gguf = model_.gguf(work_file("model"), session_);
    session_.step("loading");
    runtime::Load load = memory_.load_options(model_, options_.runtime, runner_->free_gpu_bytes());
    report_.gpu_layers =
        std::min<uint64_t>(load.gpu_layers, quant::hyperparameter(model_.metadata(), "block_count").value_or(0) + 1);
    load.prediction_layers = quant::hyperparameter(model_.metadata(), "nextn_predict_layers").value_or(0);
    while (true) {
      try {
        runner_->load(gguf, model_.name(), load);
        return runner_->rehearse({.chunk_tokens = options_.text.chunk_tokens});
      } catch (const InputError& error) {
        // Only trying tells whether a build runs an architecture's prediction layers.
        if (std::exchange(load.prediction_layers, 0) == 0) throw;
        announce(
            {{"prediction-layers-not-run", fmt::format("going on without the prediction layers: {}", error.what())}});
        runner_.emplace(program, session_);
      }
    }
  }

  // Returns the tokens of all parts.
  uint64_t take_chunks() {
    Notices notices;
    const Chunks all = texts_.take_chunks(*runner_, notices);
    announce(notices);
    chunks_ = all.share(options_.part);
    report_.chunks = chunks_.count();
    if (chunks_.count() > 0) return all.tokens.size();
    throw Error(Code{"short-text"}, "the text gives {} chunks, which leaves none for part {} of {}", all.count(),
                options_.part.index + 1, options_.part.count);
  }

  void plan(const Rehearsal& rehearsal, std::optional<uint64_t> tokens_of_all_parts, uint64_t most_chunks) {
    constexpr uint64_t kAlwaysAllowed = 2'000'000'000;
    const uint64_t max_size = options_.max_size.value_or(std::max(report_.model_bytes / 20, kAlwaysAllowed));
    plan_ = plan_statistics(rehearsal.products, model_.tensors(),
                            {options_.diagonal_only, options_.span, max_size, tokens_of_all_parts});
    if (plan_.inputs.empty()) throw InputError(model_.name(), "has no matrix that llama.cpp multiplies");
    const uint64_t length = options_.text.chunk_tokens;
    const uint64_t sum_bytes = SumFile::disk_bytes(Accumulator::block_bytes(plan_));
    // An input is copied for togguf, and gathered for each expert.
    uint64_t input_bytes = 0;
    for (const auto& [name, product] : rehearsal.products) {
      input_bytes = std::max(input_bytes, (product.rows_per_token + product.routed) * product.columns * sizeof(float));
    }
    Notices notices = tensors_not_run(plan_, model_.tensors());
    const MemoryPlan::Batches batches =
        memory_.batches({.fixed_bytes = Accumulator::memory_bytes(plan_, memory_.buffer_bytes(), memory_.threads()),
                         .resident_bytes = io::resident_bytes() + rehearsal.memory.resident_bytes,
                         .chunk_bytes = rehearsal.memory.chunk_bytes + length * input_bytes,
                         .chunk_tokens = length,
                         .chunks = report_.chunks > 0 ? report_.chunks : UINT32_MAX,
                         .most_chunks = most_chunks,
                         .streamed_bytes = model_.bytes() + sum_bytes},
                        notices);
    report_.tokens = report_.chunks * length;
    report_.batch_tokens = batches.chunks * length;
    report_.planned_memory = batches.planned_bytes;
    report_.work_bytes = sum_bytes + (model_.needs_conversion() ? model_.bytes() : 0);
    report_.bytes = writer(!options_.diagonal_only).size();
    if (options_.max_size && report_.bytes > max_size) {
      notices.push_back(
          {"statistics-over-size", fmt::format("the statistics take {} even with pooled experts, above the limit of {}",
                                               format_bytes(report_.bytes), format_bytes(max_size))});
    }
    announce(notices);
  }

  StatisticsWriter writer(bool with_moments) const {
    return {plan_, {texts_.names(), static_cast<uint32_t>(report_.chunks), options_.text.chunk_tokens}, with_moments};
  }

  std::string identity() const {
    std::string text = fmt::format("{} {} {} ", model_.identity(), chunks_.length, plan_.span);
    for (const PlannedInput& input : plan_.inputs) text += input.tensors.front() + " ";
    return text + sha256(runtime::bytes_of(chunks_.tokens.data(), chunks_.tokens.size()));
  }

  void gather_and_write() {
    SumFile sums(work_file("sums"), identity(), Accumulator::block_bytes(plan_));
    if (sums.discarded_other_work()) {
      announce({{"calibration-restarted", "the saved sums are of another model, text or options; starting afresh"}});
    }
    report_.chunks_resumed = sums.saved().chunks;
    Accumulator accumulator(plan_, sums, memory_.buffer_bytes(), memory_.threads());
    session_.step("calibrating");
    pipeline::run_with_helpers(memory_.threads() - 1, [&] { gather(accumulator, sums); });
    report_.peak_memory = runner_->peak_bytes();
    runner_.reset();

    session_.step("writing");
    writer(!options_.diagonal_only).write(options_.output, accumulator, session_.stream());
    report_.totals.bytes_written = report_.bytes;
    if (options_.plain_imatrix) {
      const StatisticsWriter plain = writer(false);
      plain.write(*options_.plain_imatrix, accumulator, session_.quiet_stream());
      report_.totals.bytes_written += plain.size();
    }
    report_.tensors = calibrated_tensors(plan_, &accumulator);
    announce(experts_not_seen(report_.tensors));
  }

  void gather(Accumulator& accumulator, SumFile& sums) {
    std::vector<std::string> watched;
    watched.reserve(plan_.inputs.size());
    for (const PlannedInput& input : plan_.inputs) watched.push_back(input.tensors.front());
    // The sums' last bits depend on the batches, so a resumed run keeps to the earlier ones if it can.
    uint64_t batch = report_.batch_tokens / chunks_.length;
    if (sums.saved().batch_chunks > 0) batch = std::min(batch, sums.saved().batch_chunks);
    batch = runner_->prepare({.chunk_tokens = chunks_.length, .chunks = batch}, watched);
    report_.batch_tokens = batch * chunks_.length;

    PassProgress progress(session_, (chunks_.count() - report_.chunks_resumed) * chunks_.length);
    const BatchEvents events = {.on_input = std::bind_front(&Accumulator::add, &accumulator),
                                .on_progress = std::ref(progress)};
    double next_save = 0;
    for (uint64_t done = report_.chunks_resumed; done < chunks_.count();) {
      const std::span<const int32_t> tokens = chunks_.some(done, batch);
      progress.start_batch(tokens.size());
      runner_->run(tokens, events);
      done += tokens.size() / chunks_.length;
      report_.totals.bytes_read += model_.bytes();
      if (session_.seconds() < next_save) continue;
      const Stopwatch saving;
      sums.save({done, batch});
      next_save = session_.seconds() + 20 * saving.seconds();  // so that saving takes at most a twentieth of the time
    }
  }

  const CalibrateOptions options_;
  const convert::Session& session_;
  io::InputLog inputs_;
  MemoryPlan memory_;
  Texts texts_;
  RunnableModel model_;
  CalibrateReport report_;

  std::deque<io::Lock> locks_;
  std::optional<Runner> runner_;
  Chunks chunks_;
  StatisticsPlan plan_;
};

}  // namespace

CalibrateReport run_calibration(const CalibrateOptions& options, const Observer& observer) {
  const convert::Session session(observer, options.resources);
  Calibration calibration(options, session);
  CalibrateReport report = options.dry_run ? calibration.plan_only() : calibration.run();
  report.totals.seconds = session.seconds();
  report.peak_memory += io::peak_resident_bytes();
  return report;
}

}  // namespace togguf::evaluate
