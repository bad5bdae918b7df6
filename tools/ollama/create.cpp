#include "tools/ollama/create.h"

#include <algorithm>

#include "io/os/lock.h"
#include "io/store/file_digest.h"
#include "pipeline/plan/fingerprint.h"
#include "tools/ollama/support.h"

namespace togguf::tools {
namespace {

// A whole file has no journal, so a note beside it says which plan it is from. Clears away that of another plan.
bool was_finished_earlier(const pipeline::Plan& plan, const pipeline::PlannedFile& file) {
  const Path note = file.path.string() + ".plan";
  const std::string fingerprint = pipeline::resume_fingerprint(plan, file);
  std::error_code absent;
  if (std::filesystem::file_size(note, absent) == fingerprint.size() &&
      io::read_file(note, fingerprint.size()) == fingerprint) {
    return std::filesystem::file_size(file.path, absent) == file.size;
  }
  io::remove_file(file.path);
  io::replace_file(note, fingerprint);
  return false;
}

void write_weights(const pipeline::Plan& plan, const pipeline::StreamOptions& options, Creation::Report& report) {
  std::vector<size_t> unfinished;
  for (size_t index = 0; index < plan.files.size(); ++index) {
    if (was_finished_earlier(plan, plan.files[index])) {
      report.bytes_resumed += plan.files[index].size;
    } else {
      unfinished.push_back(index);
    }
  }
  if (unfinished.empty()) return;
  pipeline::RunReport run = pipeline::run_plan(plan, unfinished, options);
  report.bytes_read += run.stream.bytes_read;
  report.bytes_written += run.bytes_written;
  report.bytes_resumed += run.bytes_resumed;
  std::ranges::move(run.notices, std::back_inserter(report.notices));
}

}  // namespace

Creation::Creation(OllamaStore store, OllamaName name, const Modelfile& modelfile, const WeightOptions& options)
    : store_(std::move(store)),
      name_(std::move(name)),
      weights_(plan_weights(modelfile, options, store_, store_.work_folder(name_))),
      notices_(modelfile.notices) {
  std::ranges::copy(weights_.notices, std::back_inserter(notices_));
  for (const pipeline::Plan& plan : weights_.plans) std::ranges::copy(plan.notices, std::back_inserter(notices_));
  texts_ = compose_text_layers(modelfile, weights_, store_, notices_);
  const auto has = [&](std::string_view kind) {
    return weights_.has(kind) || std::ranges::count(texts_.inherited, kind, &OllamaLayer::kind) > 0;
  };
  warn_about_ollama(weights_.metadata, {.projector = has("projector"), .adapter = has("adapter")}, notices_);
  if (modelfile.draft)
    notices_.push_back({"ollama-ignores-draft", "Ollama 0.24 ignores the DRAFT model; later versions use it"});
}

Creation::Report Creation::run(const pipeline::StreamOptions& options) const {
  const Path work_folder = store_.work_folder(name_);
  std::error_code error;
  if (std::filesystem::create_directories(work_folder, error); error) {
    throw SystemError(store_.root(), "write to this store", error.value());
  }
  // The lock file is inside the folder too, out of the reach of Ollama's pruning.
  std::optional<io::Lock> lock(std::in_place, work_folder / "create");

  Report report;
  for (const pipeline::Plan& plan : weights_.plans) write_weights(plan, options, report);
  std::vector<OllamaLayer>& layers = report.manifest.layers;
  for (const pipeline::Plan& plan : weights_.plans) {
    for (const pipeline::PlannedFile& file : plan.files) {
      layers.push_back(
          {file.path.filename(), io::sha256_of_file(file.path, [&] { options.throw_if_stopped(); }), file.size});
    }
  }
  // Only now, after the hours of work, does anything appear that pruning could take.
  for (const OllamaLayer& layer : layers) store_.adopt(work_folder / layer.kind, layer);
  std::ranges::copy(texts_.inherited, std::back_inserter(layers));
  for (const auto& [kind, bytes] : texts_.texts) layers.push_back(store_.add_blob(name_, kind, bytes));
  report.manifest.config = store_.add_blob(name_, "config", texts_.config);
  store_.publish(name_, report.manifest);

  for (const auto& entry : std::filesystem::directory_iterator(work_folder)) {
    if (entry.path().filename() != "create.lock") io::remove_file(entry.path());
  }
  lock.reset();
  std::filesystem::remove(work_folder, error);  // unless the next run has just moved in
  return report;
}

}  // namespace togguf::tools
