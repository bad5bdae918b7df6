#include "evaluate/score/scoring.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>

#include "base/sha256.h"
#include "convert/side_file.h"
#include "evaluate/runner/find_runtime.h"
#include "evaluate/runner/memory_plan.h"
#include "evaluate/runner/pass_progress.h"
#include "evaluate/runner/runner.h"
#include "evaluate/score/chart.h"
#include "evaluate/score/kept_logits.h"
#include "evaluate/score/token_scores.h"
#include "io/os/lock.h"
#include "io/os/machine.h"
#include "io/os/temporary_folder.h"
#include "pipeline/stream/workers.h"
#include "simd/logits.h"

namespace togguf::evaluate {
namespace {

void check_score_options(const ScoreOptions& options) {
  check_text_options(options.text);
  if (options.files.empty()) throw UsageError("there is no file to score");
  if (options.text.files.empty()) throw UsageError(Code{"needs-text"}, "there is no text to score on");
  for (const auto& path : {options.logits, options.svg, options.work_folder}) {
    if (path && io::is_remote(*path)) throw UsageError("{}: scoring writes only local files", path->string());
  }
  if (options.logits && options.svg &&
      weakly_canonical(absolute(*options.logits)) == weakly_canonical(absolute(*options.svg))) {
    throw UsageError("the predictions and the chart cannot both be {}", options.svg->string());
  }
}

// Converters differ in what they call the few tokens that pad a vocabulary.
void require_same_vocabulary(const RunnableModel& model, const RunnableModel& reference) {
  const auto tokens_of = [](const RunnableModel& of) {
    const Value* tokens = of.metadata().find("tokenizer.ggml.tokens");
    return tokens != nullptr ? tokens->texts() : std::vector<std::string_view>();
  };
  const std::vector<std::string_view> given = tokens_of(model);
  const std::vector<std::string_view> wanted = tokens_of(reference);
  size_t same = 0;
  for (size_t index = 0; index < std::min(given.size(), wanted.size()); ++index)
    same += given[index] == wanted[index] ? 1 : 0;
  if (given.size() == wanted.size() && same >= wanted.size() - wanted.size() / 20) return;
  throw InputError(Code{"other-vocabulary"}, model.name(),
                   "has {} tokens, of which {} are as among the reference's {}; it is another model", given.size(),
                   same, wanted.size());
}

ScoredFile unscored(const RunnableModel& model) {
  return {
      .path = model.name(), .type = model.type(), .bytes = model.bytes(), .bits_per_weight = model.bits_per_weight()};
}

// One scored token's prediction.
struct Guess {
  uint64_t index;  // among the scored tokens
  std::span<const float> logits;
  simd::Softmax softmax;
  double loss;
};

class Scoring {
 public:
  Scoring(const ScoreOptions& options, const convert::Session& session)
      : options_(options),
        session_(session),
        memory_(options.resources),
        texts_(options.text),
        reference_(options.reference, options.checkpoint, std::nullopt, session) {
    session.announce(reference_.notices(), report_.notices);
    for (const Path& path : options.files) {
      RunnableModel model(path, {}, std::nullopt, session);
      if (std::ranges::count(models_, model.name(), &RunnableModel::name) > 0) continue;  // another of its splits
      require_same_vocabulary(model, reference_);
      model.forget_vocabulary();
      models_.push_back(std::move(model));
    }
    guard_ = io::OutputGuard(inputs_);
    if (options.svg) chart_file().require_safe(guard_);
    if (!options.logits) return;
    guard_.require_unread(*options.logits);
    if (!KeptLogits::may_replace(*options.logits)) {
      throw InputError(*options.logits, "holds something other than togguf's predictions; choose another name");
    }
  }

  ScoreReport run() {
    program_ = runtime_program(options_.runtime, session_);
    const KeptLogits kept = reference_predictions();
    report_.chunks = kept.chunks().count();
    report_.chunk_tokens = kept.chunks().length;
    const uint64_t per_chunk = runtime::scored_count(report_.chunk_tokens);
    report_.scored_tokens = report_.chunks * per_chunk;

    std::vector<TokenScore> scores(report_.scored_tokens);
    for (uint64_t index = 0; index < scores.size(); ++index) scores[index].loss = kept.read(index, {}).loss;
    summarize(scores, per_chunk, report_.reference = unscored(reference_));
    for (const RunnableModel& model : models_) {
      Runner runner(program_, session_);
      load(model, runner);
      if (runner.loaded().vocabulary != kept.vocabulary()) {
        throw InputError(Code{"other-vocabulary"}, model.name(), "predicts {} tokens, but the reference {}",
                         runner.loaded().vocabulary, kept.vocabulary());
      }
      predict(model, runner, kept.chunks(), [&](const Guess& guess) {
        const auto logits = std::make_unique_for_overwrite<uint16_t[]>(guess.logits.size());
        const Prediction wanted = kept.read(guess.index, {logits.get(), guess.logits.size()});
        scores[guess.index] = {simd::kl_divergence(logits.get(), guess.logits, guess.softmax), guess.loss,
                               guess.softmax.top == static_cast<size_t>(wanted.top)};
      });
      summarize(scores, per_chunk, report_.files.emplace_back(unscored(model)));
    }
    if (options_.svg) chart_file().write(chart_svg(report_), guard_);
    report_.totals.seconds = session_.seconds();
    return std::move(report_);
  }

 private:
  convert::SideFile chart_file() const { return {*options_.svg, kChartStart}; }

  Path work_file(const char* name) {
    const Path& first = models_.front().name();
    if (!work_) work_.emplace(options_.work_folder.value_or(io::is_remote(first) ? "." : io::folder_of(first)));
    return *work_ / name;
  }

  void load(const RunnableModel& model, Runner& runner) {
    const Path gguf = model.gguf(model.needs_conversion() ? work_file("model.gguf") : Path(), session_);
    if (!progress_ || model.needs_conversion()) session_.step("scoring");
    runner.load(gguf, model.name(), memory_.load_options(model, options_.runtime, runner.free_gpu_bytes()));
    if (model.needs_conversion()) RunnableModel::remove_conversion(gguf);  // it stays mapped
  }

  KeptLogits reference_predictions() {
    Runner runner(program_, session_);
    report_.runtime = runner.facts();
    // Another build or device rounds differently, which would count as the files' divergence.
    const bool uses_gpu = memory_.load_options(reference_, options_.runtime, runner.free_gpu_bytes()).use_gpu != 0;
    const std::string identity =
        sha256(fmt::format("{} {} {} {}", reference_.identity(), texts_.digest(), runner.build(), uses_gpu));
    const Path path = options_.logits ? *options_.logits : work_file("logits");
    // Another run may be making the same ones.
    const io::Lock lock(path, [&] { session_.quiet_stream().throw_if_stopped(); });
    if (std::optional<KeptLogits> kept = KeptLogits::open(path, identity)) {
      report_.logits_reused = true;
      return std::move(*kept);
    }
    Notices notices;
    if (io::is_present(path)) {
      notices.push_back(
          {"logits-replaced",
           fmt::format("{} is of another reference, text or llama.cpp, and is made anew", path.string())});
    }
    load(reference_, runner);
    const Chunks chunks = texts_.take_chunks(runner, notices);
    session_.announce(notices, report_.notices);
    KeptLogitsWriter writer(path, identity, chunks, runner.loaded().vocabulary);
    predict(reference_, runner, chunks, [&](const Guess& guess) {
      const auto logits = std::make_unique_for_overwrite<uint16_t[]>(guess.logits.size());
      simd::narrow_logits(guess.logits, guess.softmax, logits.get());
      writer.write(guess.index, {static_cast<float>(guess.loss), static_cast<int32_t>(guess.softmax.top)},
                   {logits.get(), guess.logits.size()});
    });
    writer.finish();
    report_.totals.bytes_written = file_size(path);
    KeptLogits kept = KeptLogits::open(path, identity).value();
    if (!options_.logits) io::remove_file(path);  // so that not even a killed run leaves it behind
    return kept;
  }

  uint64_t prepare(const RunnableModel& model, Runner& runner, const Chunks& chunks) {
    runtime::Batch batch = {.chunk_tokens = chunks.length, .wants_logits = 1};
    const Rehearsal rehearsal = runner.rehearse(batch);
    Notices notices;
    batch.chunks = memory_
                       .batches({.fixed_bytes = memory_.threads() * runner.loaded().vocabulary * sizeof(uint16_t) +
                                                memory_.logit_bytes(),
                                 .resident_bytes = io::resident_bytes() + rehearsal.memory.resident_bytes,
                                 .chunk_bytes = rehearsal.memory.chunk_bytes,
                                 .chunk_tokens = chunks.length,
                                 .chunks = chunks.count(),
                                 .most_chunks = runner.loaded().most_chunks,
                                 .streamed_bytes = reference_.bytes()},
                                notices)
                       .chunks;
    if (!progress_) {
      session_.announce(notices, report_.notices);
      progress_.emplace(session_, (models_.size() + (report_.logits_reused ? 0 : 1)) * chunks.tokens.size());
    }
    const uint64_t granted = runner.prepare(batch, {});
    report_.totals.bytes_read += divide_up(chunks.count(), granted) * model.bytes();
    return granted;
  }

  // `take` is called on several threads.
  void predict(const RunnableModel& model, Runner& runner, const Chunks& chunks,
               const std::function<void(const Guess&)>& take) {
    const uint64_t batch = prepare(model, runner, chunks);
    const uint64_t vocabulary = runner.loaded().vocabulary;
    const uint64_t per_chunk = runtime::scored_count(chunks.length);
    uint64_t taken = 0;
    const auto on_logits = [&](std::span<const float> rows) {
      tbb::parallel_for(size_t{0}, rows.size() / vocabulary, [&](size_t row) {
        const uint64_t index = taken + row;
        const std::span<const float> logits = rows.subspan(row * vocabulary, vocabulary);
        const simd::Softmax softmax = simd::softmax_of(logits);
        if (!std::isfinite(softmax.log_sum)) {
          throw InputError(Code{"not-finite"}, model.name(), "its predictions for chunk {} are not finite",
                           index / per_chunk + 1);
        }
        const int32_t next =
            chunks.some(index / per_chunk, 1)[runtime::first_scored(chunks.length) + index % per_chunk + 1];
        take({index, logits, softmax, -softmax.log_probability(logits[next])});
      });
      taken += rows.size() / vocabulary;
    };
    pipeline::run_with_helpers(memory_.threads() - 1, [&] {
      for (uint64_t first = 0; first < chunks.count(); first += batch) {
        progress_->start_batch(chunks.some(first, batch).size());
        runner.run(chunks.some(first, batch), {.on_logits = on_logits, .on_progress = std::ref(*progress_)});
      }
    });
  }

  const ScoreOptions& options_;
  const convert::Session& session_;
  io::InputLog inputs_;
  MemoryPlan memory_;
  Texts texts_;
  RunnableModel reference_;
  std::vector<RunnableModel> models_;
  io::OutputGuard guard_;
  Path program_;
  std::optional<io::TemporaryFolder> work_;
  std::optional<PassProgress> progress_;
  ScoreReport report_;
};

}  // namespace

ScoreReport run_scoring(const ScoreOptions& options, const Observer& observer) {
  const convert::Session session(observer, options.resources);
  check_score_options(options);
  return Scoring(options, session).run();
}

}  // namespace togguf::evaluate
