#include "tools/release/evaluation.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "evaluate/calibrate/calibration.h"
#include "evaluate/runner/find_runtime.h"
#include "evaluate/score/scoring.h"
#include "pipeline/plan/fingerprint.h"
#include "tools/release/held_out.h"

namespace togguf::tools {
namespace {

constexpr uint64_t kMaxReleaseTextBytes = 256 << 20;

std::string why_no_runtime(const ReleaseOptions& options, const Observer& observer, Notices& notices) {
  if (options.no_runtime) return "llama.cpp was not to be used";
  try {
    evaluate::find_runtime(options.runtime, observer);
    return "";
  } catch (const Failure& failure) {
    if (options.runtime.path || failure.code() != std::string_view("no-llama-cpp")) throw;
    notices.push_back({failure.code(), fmt::format("nothing is calibrated or scored: {}", failure.what())});
    return "llama.cpp was not at hand";
  }
}

bool predicts_tokens(const Metadata& metadata) {
  const std::string architecture = metadata.architecture();
  return metadata.number(architecture + ".pooling_type").value_or(0) == 0 &&
         metadata.number(architecture + ".attention.causal").value_or(1) != 0;
}

void append_to(Notices& notices, const Notices& more) { notices.insert(notices.end(), more.begin(), more.end()); }

}  // namespace

ReleaseEvaluation::ReleaseEvaluation(const ReleaseOptions& options, const Observer& observer, Path work,
                                     const Metadata& metadata, const pipeline::Plan& unquantized, Notices& notices)
    : options_(options), observer_(observer), work_(std::move(work)) {
  if (!predicts_tokens(metadata)) {
    unscored_because_ = "the model predicts no tokens";
  } else if (options.text.files.empty() && options.score_texts.empty()) {
    unscored_because_ = "no text was given";
    notices.push_back({"release-without-text", "with no text, the files are neither calibrated nor scored"});
  } else {
    unscored_because_ = why_no_runtime(options, observer, notices);
  }
  if (!unscored_because_.empty()) return;
  calibrates_ = !options.text.files.empty() && !options.convert.quantize.imatrix;
  read_texts();
  source_key_ = pipeline::resume_fingerprint(unquantized, 0) + pipeline::source_stamp(unquantized, 0).text +
                pipeline::content_id(unquantized);
}

// Each keeps its name, which tells chats from plain text and which the statistics record. Even beside a given
// importance matrix only the eighth is scored on, so that the same text gives figures that compare.
void ReleaseEvaluation::read_texts() {
  const auto add = [&](std::vector<Text>& texts, const char* folder, const Path& file, std::string bytes) {
    if (!bytes.empty())
      texts.push_back({work_ / folder / std::to_string(texts.size()) / file.filename(), std::move(bytes)});
  };
  for (const Path& file : options_.score_texts) {
    add(score_texts_, "held-out", file, io::read_text(file, kMaxReleaseTextBytes));
  }
  for (const Path& file : options_.text.files) {
    SplitText parts = {.calibration = io::read_text(file, kMaxReleaseTextBytes)};
    if (options_.score_texts.empty()) parts = hold_out(parts.calibration, file.extension() == ".jsonl");
    if (std::ranges::count(score_texts_, parts.calibration, &Text::bytes) > 0) {
      throw InputError(file, "is also the text to score on, which must be held out from calibration");
    }
    add(calibration_texts_, "calibration", file, std::move(parts.calibration));
    add(score_texts_, "held-out", file, std::move(parts.held_out));
  }
  if (score_texts_.empty() || (calibrates_ && calibration_texts_.empty())) {
    throw Error("the text is too short to both calibrate and score on");
  }
}

uint64_t ReleaseEvaluation::calibration_bytes() const {
  uint64_t bytes = 0;
  for (const Text& text : calibration_texts_) bytes += text.bytes.size();
  return calibrates_ ? bytes : 0;
}

uint64_t ReleaseEvaluation::score_bytes() const {
  uint64_t bytes = 0;
  for (const Text& text : score_texts_) bytes += text.bytes.size();
  return bytes;
}

std::string ReleaseEvaluation::key_of(const std::vector<Text>& texts) const {
  std::string key = fmt::format("{} {}", options_.text.chunk_tokens, options_.text.parse_special);
  for (const Text& text : texts)
    key += fmt::format(" {} {}", text.path.filename().string(), pipeline::checksum(text.bytes));
  return key;
}

TextOptions ReleaseEvaluation::text_options(const std::vector<Text>& texts) const {
  TextOptions options = options_.text;
  options.files.clear();
  std::ranges::transform(texts, std::back_inserter(options.files), &Text::path);
  return options;
}

CalibrateOptions ReleaseEvaluation::calibrate_options() const {
  return {.source = options_.convert.source,
          .output = statistics(),
          .plain_imatrix = plain_imatrix(),
          .text = text_options(calibration_texts_),
          .diagonal_only = options_.convert.quantize.no_feedback,
          .checkpoint = options_.convert.checkpoint,
          .runtime = options_.runtime,
          .resources = options_.convert.resources};
}

void ReleaseEvaluation::prepare(Ledger& ledger, Notices& notices) const {
  for (const std::vector<Text>* texts : {&calibration_texts_, &score_texts_}) {
    for (const Text& text : *texts) {
      create_directories(text.path.parent_path());
      if (exists(text.path) && io::read_file(text.path, kMaxReleaseTextBytes) == text.bytes) continue;
      io::replace_file(text.path, text.bytes);
    }
  }
  if (!calibrates_) return;
  const std::string key = fmt::format("statistics {} {} {} {}", source_key_, key_of(calibration_texts_),
                                      options_.text.chunks.value_or(0), options_.convert.quantize.no_feedback);
  const auto stamps = [&] { return stamp_of_file(statistics()) + stamp_of_file(plain_imatrix()); };
  if (exists(statistics()) && exists(plain_imatrix()) && ledger.find(key) == stamps()) return;
  append_to(notices, evaluate::run_calibration(calibrate_options(), observer_).notices);
  ledger.keep(key, stamps());
}

std::string ReleaseEvaluation::score_key(const std::string& id) const {
  return fmt::format("score {} {} {}", id, key_of(score_texts_), options_.score_chunks);
}

void ReleaseEvaluation::recall_score(const Ledger& ledger, const std::string& id, ReleasedModel& model,
                                     RecordedMethod& method) const {
  const std::optional<std::string> text = unscored_because_.empty() ? ledger.find(score_key(id)) : std::nullopt;
  const nlohmann::json score = nlohmann::json::parse(text.value_or(""), nullptr, /*allow_exceptions=*/false);
  if (score.is_discarded()) return;
  model.quality = quality_from(score.at("quality"));
  method.score_chunks = score.at("chunks");
  method.chunk_tokens = score.at("chunk_tokens");
  method.source_perplexity = score.at("source_perplexity");
}

void ReleaseEvaluation::score(Ledger& ledger, const std::string& id, const Path& file, Notices& notices) const {
  ScoreOptions options = {.reference = options_.convert.source,
                          .files = {file},
                          .text = text_options(score_texts_),
                          .logits = work_ / "reference.logits",
                          .checkpoint = options_.convert.checkpoint,
                          .work_folder = work_,
                          .runtime = options_.runtime,
                          .resources = options_.convert.resources};
  options.text.chunks = options_.score_chunks;
  const ScoreReport report = evaluate::run_scoring(options, observer_);
  append_to(notices, report.notices);
  const ScoredFile& scored = report.files.at(0);
  const Divergence& divergence = scored.divergence;
  const ReleasedQuality quality = {.divergence = divergence.mean,
                                   .error = divergence.error,
                                   .percentile_99 = divergence.percentile_99,
                                   .worst_chunk = divergence.chunks.at(divergence.worst_chunk),
                                   .perplexity = scored.perplexity,
                                   .top_token_agreement = scored.top_token_agreement};
  if (!std::isfinite(quality.divergence + quality.perplexity + report.reference.perplexity)) {
    throw InputError(file, "gives no finite predictions, so it cannot be released");
  }
  const nlohmann::json score = {{"quality", quality_json(quality)},
                                {"chunks", report.chunks},
                                {"chunk_tokens", report.chunk_tokens},
                                {"source_perplexity", report.reference.perplexity}};
  ledger.keep(score_key(id), score.dump());
}

}  // namespace togguf::tools
