#include "pipeline/ollama/weight_layers.h"

#include <algorithm>
#include <set>

#include "families/registry.h"
#include "io/gguf.h"
#include "io/hub_cache.h"
#include "io/json.h"
#include "pipeline/ollama/chat_format.h"
#include "pipeline/ollama/support.h"

namespace togguf::pipeline {
namespace {

// What the FROM lines name.
struct Origins {
  std::set<Path> models;
  std::set<Path> projectors;
  std::optional<io::OllamaManifest> parent;

  void add_gguf(const Path& path) {
    const std::vector<io::GgufFile> splits = io::read_gguf_splits(path);
    const Metadata& metadata = splits[0].metadata;
    if (metadata.text("general.type") == "adapter") throw InputError(path, "is an adapter; name it with ADAPTER");
    (metadata.architecture() == "clip" ? projectors : models).insert(splits[0].file->path.lexically_normal());
  }

  void add(const Path& path) {
    if (!std::filesystem::is_directory(path)) return add_gguf(path);
    if (std::filesystem::exists(path / "adapter_config.json") && !std::filesystem::exists(path / "config.json")) {
      throw InputError(path, "is an adapter; name it with ADAPTER");
    }
    bool holds_ggufs = false;
    if (!std::filesystem::exists(path / "config.json")) {
      for (const auto& entry : std::filesystem::directory_iterator(path)) {
        if (entry.path().extension() != ".gguf") continue;
        add_gguf(entry.path());
        holds_ggufs = true;
      }
    }
    if (!holds_ggufs) models.insert(path);
  }
};

// A path beside the Modelfile, or else a name in the Hugging Face cache.
Path locate_written(const io::Modelfile& modelfile, const std::string& written) {
  Path path = modelfile.resolve(written);
  if (std::filesystem::exists(path)) return path;
  const bool may_be_repository = io::OllamaName::parse(written.substr(0, written.find('@'))) &&
                                 std::ranges::count(written, '/') == 1 && !std::filesystem::exists(written);
  if (may_be_repository) return io::locate_source(written);
  throw InputError(modelfile.path,
                   "{} is neither a file or folder ({}) nor a model in the store; nothing is downloaded", written,
                   path.string());
}

Origins origins_of(const io::Modelfile& modelfile, const io::OllamaStore& store) {
  Origins origins;
  for (const std::string& written : modelfile.from) {
    const auto name =
        std::filesystem::exists(modelfile.resolve(written)) ? std::nullopt : io::OllamaName::parse(written);
    auto stored = name ? store.find(*name) : std::nullopt;
    if (!stored) {
      origins.add(locate_written(modelfile, written));
      continue;
    }
    for (const io::OllamaLayer& layer : stored->layers) {
      if (layer.kind == "model") origins.models.insert(store.path_of(layer));
    }
    origins.parent = std::move(stored);
  }
  if (origins.models.size() != 1 || origins.projectors.size() > 1) {
    throw InputError(modelfile.path,
                     "FROM gives {} models and {} projectors, but Ollama takes one model and at most one projector",
                     origins.models.size(), origins.projectors.size());
  }
  return origins;
}

bool changes_weights(const Request& request) {
  const quant::RecipeOptions& recipe = request.recipe;
  return request.types != Request().types || !request.edits.empty() || !request.pruned_layers.empty() ||
         !recipe.tensor_types.empty() || recipe.output_tensor_type || recipe.token_embedding_type;
}

bool has_usable_tower(const Path& path) {
  if (!std::filesystem::is_directory(path)) return false;
  const io::Json config = io::Json::load_if_present(path / "config.json");
  return config.has("vision_config") && ollama_runs_projector(families::find_family(config).gguf_architecture);
}

void plan_model(const Path& path, Request request, bool with_projector, const io::Modelfile& modelfile,
                WeightPlans& weights) {
  request.load.base.reset();
  request.load.projector = with_projector && has_usable_tower(path);
  if (request.load.projector) request.projector_output = request.output.parent_path() / "projector";
  Source source = load_source(path, request.load);
  for (std::string& notice : source.notices) {
    if (notice.find("--mmproj") != std::string::npos)
      notice = "the vision tower is left out; docs/ollama.md says which ones Ollama runs";
  }
  adapt_to_ollama(source.model, source.notices);
  for (const families::ModelTensor& tensor : source.model.tensors)
    weights.parameter_count += element_count(tensor.view.shape());

  Metadata& metadata = source.model.metadata;
  // These renderers write the BOS themselves, and Ollama would add another.
  const auto format = modelfile.chat_template ? std::nullopt : recognize_chat_format(metadata);
  const std::string renderer = modelfile.renderer.value_or(format ? format->renderer : "");
  if (renderer.starts_with("gemma4") || renderer == "deepseek3.1") {
    metadata.set("tokenizer.ggml.add_bos_token", false);
  }
  weights.metadata = metadata;
  Notices repeated_by_the_plan;
  io::apply_edits(request.edits, weights.metadata, repeated_by_the_plan);
  weights.type_name = weights.plans.emplace_back(make_plan(request, std::move(source))).files[0].type_name;
}

// A projector, an adapter or a draft model keeps its precision.
Plan plan_companion(const Path& path, const Path& output, const families::LoadOptions& options,
                    const Metadata* adapted) {
  Source source = load_source(path, options);
  const Metadata& metadata = source.model.metadata;
  if (adapted != nullptr &&
      (metadata.text("general.type") != "adapter" || metadata.architecture() != adapted->architecture())) {
    throw InputError(path, "is no LoRA adapter for a {} model", adapted->architecture());
  }
  Request request;
  request.output = output;
  return make_plan(request, std::move(source));
}

}  // namespace

bool WeightPlans::has(std::string_view kind) const {
  for (const Plan& plan : plans) {
    if (std::ranges::any_of(plan.files, [&](const PlannedFile& file) { return file.path.filename() == kind; }))
      return true;
  }
  return false;
}

WeightPlans plan_weights(const io::Modelfile& modelfile, const WeightOptions& options, const io::OllamaStore& store,
                         const Path& work_folder) {
  Origins origins = origins_of(modelfile, store);
  const Path model = *origins.models.begin();
  WeightPlans weights;
  weights.parent = std::move(origins.parent);
  if (weights.parent && !changes_weights(options.request)) {
    weights.metadata = io::read_gguf(model).metadata;
  } else {
    Request request = options.request;
    request.output = work_folder / "model";
    plan_model(model, request, !options.no_projector && origins.projectors.empty(), modelfile, weights);
  }

  for (const Path& projector : origins.projectors) {
    if (!options.no_projector)
      weights.plans.push_back(plan_companion(projector, work_folder / "projector", {}, nullptr));
  }
  if (modelfile.draft) {
    weights.plans.push_back(
        plan_companion(locate_written(modelfile, *modelfile.draft), work_folder / "draft", {}, nullptr));
  }
  if (modelfile.adapter) {
    const Path adapter = locate_written(modelfile, *modelfile.adapter);
    families::LoadOptions load;
    if (std::filesystem::is_directory(adapter)) {
      load.base =
          std::filesystem::is_directory(model) ? options.request.load.base.value_or(model) : options.request.load.base;
    }
    weights.plans.push_back(plan_companion(adapter, work_folder / "adapter", load, &weights.metadata));
  }
  return weights;
}

}  // namespace togguf::pipeline
