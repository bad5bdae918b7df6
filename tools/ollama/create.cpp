#include "tools/ollama/create.h"

#include <algorithm>
#include <memory>
#include <numeric>

#include "io/os/lock.h"
#include "io/store/file_digest.h"
#include "tools/ollama/modelfile_checks.h"
#include "tools/ollama/support.h"

namespace togguf::tools {
namespace {

// The lock file is inside the folder too, out of the reach of Ollama's pruning.
std::unique_ptr<io::Lock> enter_work_folder(const OllamaStore& store, const Path& folder) {
  for (int attempt = 1;; ++attempt) {
    try {
      store.make_folder(folder);
      return std::make_unique<io::Lock>(folder / "create");
    } catch (const SystemError& error) {
      // A run that ends takes the folder with it.
      if (error.number() != ENOENT || attempt == 10) throw;
    }
  }
}

void write_weights(const pipeline::Plan& plan, const pipeline::StreamOptions& options, Creation::Report& report) {
  std::vector<size_t> files(plan.files.size());
  std::iota(files.begin(), files.end(), 0);
  pipeline::RunReport run = pipeline::run_plan(plan, files, options, {.unsplit_files = pipeline::Receipt::kept});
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
  texts_ = compose_text_layers(modelfile, weights_, store_, options.release, notices_);
  const auto has = [&](std::string_view kind) {
    return weights_.has(kind) || std::ranges::count(texts_.inherited, kind, &OllamaLayer::kind) > 0;
  };
  warn_about_ollama(weights_.metadata, weights_.types, {.projector = has("projector"), .adapter = has("adapter")},
                    options.release, notices_);
  check_modelfile_words(modelfile, options.release, notices_);
}

Creation::Report Creation::run(const pipeline::StreamOptions& options) const {
  const Path work_folder = store_.work_folder(name_);
  std::unique_ptr<io::Lock> lock = enter_work_folder(store_, work_folder);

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
  for (const OllamaLayer& layer : layers) {
    // A server that starts deletes blobs over an hour old that no manifest names yet.
    pipeline::touch_finished_file(work_folder / layer.kind);
    store_.adopt(work_folder / layer.kind, layer);
  }
  std::ranges::copy(texts_.inherited, std::back_inserter(layers));
  for (const auto& [kind, bytes] : texts_.texts) layers.push_back(store_.add_blob(name_, kind, bytes));
  report.manifest.config = store_.add_blob(name_, "config", texts_.config);
  store_.publish(name_, report.manifest);

  for (const auto& entry : std::filesystem::directory_iterator(work_folder)) {
    if (entry.path().filename() != "create.lock") io::remove_file(entry.path());
  }
  lock.reset();
  std::error_code error;
  std::filesystem::remove(work_folder, error);  // unless the next run has just moved in
  return report;
}

}  // namespace togguf::tools
