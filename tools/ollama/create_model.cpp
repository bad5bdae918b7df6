#include "tools/ollama/create_model.h"

#include <cstdlib>

#include "convert/planning.h"
#include "convert/request.h"
#include "convert/session.h"
#include "io/store/blob_digest.h"
#include "tools/ollama/create.h"

namespace togguf::tools {
namespace {

OllamaName checked_model_name(const std::string& text) {
  if (auto name = OllamaName::parse(text)) return *std::move(name);
  throw UsageError("'{}' is not [NAMESPACE/]MODEL[:TAG], with parts of up to 80 letters, digits and _-.", text);
}

Path store_root(const std::optional<Path>& named, Notices& notices) {
  // An unset shell variable would scatter a store over the current folder.
  if (named && named->empty()) throw UsageError(Code{"empty-store"}, "the store's path is empty");
  if (named) return *named;
  Path root = OllamaStore::default_root();
  const Path of_service = "/usr/share/ollama/.ollama/models";
  std::error_code unreadable;
  if (std::getenv("OLLAMA_MODELS") == nullptr && root != of_service &&
      std::filesystem::exists(of_service, unreadable)) {
    notices.push_back({"other-ollama-store", fmt::format("writing to {}, but Ollama's system service reads {}",
                                                         root.string(), of_service.string())});
  }
  return root;
}

}  // namespace

CreateReport create_model(const CreateOptions& options, const Observer& observer) {
  const convert::Session session(observer, options.resources);
  const OllamaName name = checked_model_name(options.name);
  if (options.from && options.from->empty()) throw UsageError("the source's name is empty");
  const io::InputLog inputs;
  Notices notices;
  WeightOptions weights = {.request = convert::request_of(options.checkpoint, options.quantize, options.edits, notices),
                           .fit = options.quantize.fit,
                           .stream = session.quiet_stream(),
                           .no_projector = options.no_mmproj};
  weights.request.types = convert::checked_file_types({options.type});
  // Ollama shows the name, so it must be the real one.
  if (weights.request.types[0] == "copy") weights.request.types[0] = "auto";
  const OllamaStore store(store_root(options.store, notices));
  const Modelfile modelfile = options.from ? Modelfile{.from = {*options.from}} : read_modelfile(options.modelfile);
  weights.release = choose_ollama_release(options.ollama_version, notices);

  const Creation creation(store, name, modelfile, weights);
  const io::OutputGuard guard(inputs);
  io::notice_changed_small_blobs(inputs, notices);
  const WeightPlans& planned = creation.weights();
  if (const auto& recipe = options.quantize.save_recipe) {
    convert::save_recipe(*recipe, planned.fitted_rules, planned.plans.at(0), guard);
  }
  for (const pipeline::Plan& plan : planned.plans) {
    for (const pipeline::PlannedFile& file : plan.files) {
      // A killed run's blob may be a hard link to its work file, and the parent of this one.
      if (exists(file.path) && hard_link_count(file.path) == 1) guard.require_unread(file.path);
    }
  }
  CreateReport report = {.name = name.text(),
                         .store = store.root(),
                         .chat_format = creation.chat_format(),
                         .ollama_version = weights.release.text()};
  session.announce_fitted(planned.fitted_rules);
  session.announce(notices, report.notices);
  session.announce(creation.notices(), report.notices);

  Creation::Report run;
  session.run_resumably([&](const pipeline::StreamOptions& stream) { run = creation.run(stream); });
  session.announce(run.notices, report.notices);
  report.manifest = store.manifest_path(name);
  for (const OllamaLayer& layer : run.manifest.layers) {
    report.layers.push_back({layer.kind, store.path_of(layer), layer.size});
  }
  report.totals = {session.seconds(), run.bytes_read, run.bytes_written, run.bytes_resumed};
  return report;
}

}  // namespace togguf::tools
