#include "tools/ollama/weight_layers.h"

#include <algorithm>
#include <set>

#include "base/json.h"
#include "convert/planning.h"
#include "families/lora/adapter_files.h"
#include "io/gguf/container_format.h"
#include "io/gguf/gguf.h"
#include "io/store/hub_cache.h"
#include "io/store/json_file.h"
#include "tools/ollama/chat_format.h"
#include "tools/ollama/support.h"

namespace togguf::tools {
namespace {

// What the FROM lines name.
struct Origins {
  std::set<Path> models;
  std::set<Path> projectors;
  std::optional<OllamaManifest> parent;

  // A folder of GGUFs often holds their importance matrix too.
  void add_gguf(const Path& path, bool is_in_folder = false) {
    const std::vector<io::GgufFile> splits = io::read_gguf_splits(path);
    const Metadata& metadata = splits[0].metadata;
    if (metadata.text("general.type") == "adapter") throw InputError(path, "is an adapter; name it with ADAPTER");
    if (metadata.text("general.type") == "imatrix" || metadata.has(io::kContainerKey)) {
      if (is_in_folder) return;
      throw InputError(path, "is an importance matrix or a container, not a model");
    }
    const Path& first = splits[0].file->path;
    (metadata.architecture() == "clip" ? projectors : models)
        .insert(io::is_remote(first) ? first : first.lexically_normal());
  }

  void add(const Path& path) {
    if (!io::is_folder(path)) return add_gguf(path);
    bool holds_ggufs = false;
    if (!io::is_file(path / "config.json") && !families::holds_adapter(path)) {
      for (const std::string& name : io::names_in_folder(path)) {
        // macOS leaves a "._NAME" beside each file that it copies.
        if (!name.ends_with(".gguf") || name.starts_with('.')) continue;
        add_gguf(path / name, true);
        holds_ggufs = true;
      }
    }
    if (!holds_ggufs) models.insert(path);
  }
};

// A path beside the Modelfile, or else a name in the Hugging Face cache.
Path locate_written(const Modelfile& modelfile, const std::string& written) {
  if (io::is_remote(written)) return io::locate_source(written);
  Path path = modelfile.resolve(written);
  if (std::filesystem::exists(path)) return path;
  const bool may_be_repository = OllamaName::parse(written.substr(0, written.find('@'))) &&
                                 std::ranges::count(written, '/') == 1 && !std::filesystem::exists(written);
  if (may_be_repository) return io::locate_source(written);
  throw modelfile.error(fmt::format(
      "{} is neither a file or folder ({}) nor a model in the store; nothing is downloaded", written, path.string()));
}

Origins origins_of(const Modelfile& modelfile, const OllamaStore& store) {
  Origins origins;
  for (const std::string& written : modelfile.from) {
    const bool is_path = io::is_remote(written) || std::filesystem::exists(modelfile.resolve(written));
    const auto name = is_path ? std::nullopt : OllamaName::parse(written);
    auto stored = name ? store.find(*name) : std::nullopt;
    if (!stored) {
      origins.add(locate_written(modelfile, written));
      continue;
    }
    for (const OllamaLayer& layer : stored->layers) {
      if (layer.kind == "model") origins.models.insert(store.path_of(layer));
    }
    origins.parent = std::move(stored);
  }
  if (origins.models.size() != 1 || origins.projectors.size() > 1) {
    throw modelfile.error(
        fmt::format("FROM gives {} models and {} projectors, but Ollama takes one model and at most one projector",
                    origins.models.size(), origins.projectors.size()));
  }
  return origins;
}

bool changes_weights(const WeightOptions& options) {
  const pipeline::Request& request = options.request;
  const quant::RecipeOptions& recipe = request.recipe;
  return options.fit || request.imatrix || request.types != pipeline::Request().types || !request.edits.empty() ||
         !request.load.loras.empty() || !request.pruned_layers.empty() || !recipe.tensor_types.empty() ||
         recipe.output_tensor_type || recipe.token_embedding_type;
}

constexpr std::string_view kAddBosKey = "tokenizer.ggml.add_bos_token";

// The tokenizer must then add none, or Ollama's prompts start with two.
bool writes_bos(std::string_view renderer) { return renderer.starts_with("gemma4") || renderer == "deepseek3.1"; }

// A renderer's name, "" for a template, or nothing where there is neither.
using Renderer = std::optional<std::string>;

Renderer renderer_of(const Modelfile& modelfile) {
  return modelfile.renderer ? modelfile.renderer : modelfile.chat_template ? Renderer("") : std::nullopt;
}

Renderer renderer_of(const OllamaManifest& model, const OllamaStore& store) {
  const auto renderer = io::load_json(store.path_of(model.config)).get<std::string>("renderer", "");
  const bool has_template = std::ranges::count(model.layers, "template", &OllamaLayer::kind) > 0;
  return !renderer.empty() || has_template ? Renderer(renderer) : std::nullopt;
}

// Only a first load tells whether there is a tower that togguf converts. Where that then fails, the text model stays.
void add_tower(const Path& path, const WeightOptions& options, families::LoadOptions load, pipeline::Source& source) {
  const auto left_out = std::ranges::find(source.notices, "vision-tower-left-out", &Notice::code);
  if (left_out == source.notices.end()) return;
  if (options.no_projector) {
    source.notices.erase(left_out);
    return;
  }
  std::string reason = options.release.name() + " is not known to load this family's; 0.30 and later do";
  if (ollama_runs_projector(source.model.metadata.architecture(), options.release)) {
    load.projector = true;
    try {
      source = pipeline::load_source(path, load);
      return;
    } catch (const SystemError& error) {
      if (error.number() != ENOENT) throw;
      reason = error.what();
    } catch (const Failure& failure) {
      if (failure.kind() != ErrorKind::input) throw;
      reason = failure.what();
    }
  }
  *left_out = {"ollama-tower-left-out", "the vision tower is left out: " + reason};
}

// An audio tower comes along with a vision tower, but gets no projector of its own.
void explain_audio_tower(const WeightOptions& options, Notices& notices) {
  const auto left_out = std::ranges::find(notices, "audio-tower-not-asked-for", &Notice::code);
  if (left_out == notices.end()) return;
  if (options.no_projector) {
    notices.erase(left_out);
    return;
  }
  *left_out = {"ollama-tower-left-out",
               "the audio tower is left out: " + options.release.name() + " is not known to load it"};
}

void plan_model(const Path& path, const Path& output, const WeightOptions& options, const Renderer& renderer,
                WeightPlans& weights) {
  pipeline::Request request = options.request;
  request.output = output;
  request.load.base.reset();
  request.load.prediction_layers |= options.release.loads_all_prediction_layers();
  pipeline::Source source = pipeline::load_source(path, request.load);
  add_tower(path, options, request.load, source);
  explain_audio_tower(options, source.notices);
  request.load.projector = source.projector.has_value();
  if (request.load.projector) request.projector_output = request.output.parent_path() / "projector";
  for (Notice& notice : source.notices) {
    // Here the release decides, and no option.
    if (notice.code == "prediction-layers-optional") notice.code = "prediction-layers-left-out";
  }
  adapt_to_ollama(source.model, options.release, source.notices);

  const auto edited_keys = [&] {
    Metadata metadata = source.model.metadata;
    Notices repeated_by_the_plan;
    io::apply_edits(request.edits, metadata, repeated_by_the_plan);
    return metadata;
  };
  // Later releases take the renderer's BOS off again.
  if (!options.release.uses_llama_server() &&
      writes_bos(renderer.value_or(recognize_chat_format(edited_keys()).value_or(ChatFormat()).renderer))) {
    source.model.metadata.set(kAddBosKey, false);
  }
  weights.metadata = edited_keys();

  convert::ChosenPlan chosen = convert::choose_plan(request, std::move(source), options.fit, options.stream);
  weights.fitted_rules = std::move(chosen.fitted_rules);
  const pipeline::Plan& plan = weights.plans.emplace_back(std::move(chosen.plan));
  weights.type_name = plan.files[0].type_name;
  for (const pipeline::PlannedTensor& tensor : std::span(plan.tensors).first(plan.files[0].end_tensor)) {
    weights.parameter_count += element_count(tensor.view.shape());
    for (const pipeline::Placement& placement : tensor.placements) weights.types.push_back(placement.type);
  }
}

// Plans the model anew unless the parent's weights serve as they are.
void plan_or_inherit_model(const Path& path, const Path& output, const Modelfile& modelfile,
                           const WeightOptions& options, const OllamaStore& store, WeightPlans& weights) {
  const Renderer own = renderer_of(modelfile);
  const Renderer inherited = weights.parent ? renderer_of(*weights.parent, store) : std::nullopt;
  const Renderer& renderer = own ? own : inherited;
  weights.has_chat_format = renderer.has_value();
  if (!weights.parent) return plan_model(path, output, options, renderer, weights);

  weights.metadata = io::read_gguf(path).metadata;
  const bool wrote_bos = writes_bos(inherited.value_or(""));
  const bool will_write_bos = writes_bos(renderer.value_or(""));
  const bool needs_other_keys = options.release.uses_llama_server()
                                    ? has_keys_of_old_ollama(weights.metadata)
                                    : will_write_bos && !wrote_bos && weights.metadata.number(kAddBosKey) != 0;
  if (changes_weights(options) || needs_other_keys) {
    plan_model(path, output, options, renderer, weights);
  }
  if (wrote_bos && !will_write_bos && weights.metadata.number(kAddBosKey) == 0) {
    weights.notices.push_back(
        {"ollama-bos-token",
         fmt::format("the renderer of the FROM model wrote the BOS token; start the TEMPLATE with it, or set {}=true",
                     kAddBosKey)});
  }
  if (options.request.edits.chat_template_text && renderer) {
    weights.notices.push_back(
        {"ollama-ignores-template", options.release.name() + " will use this model's TEMPLATE or RENDERER"});
  }
}

// A projector, an adapter or a draft model keeps its precision.
pipeline::Plan plan_companion(const Path& path, const Path& output, const families::LoadOptions& options,
                              const Metadata* adapted) {
  pipeline::Source source = pipeline::load_source(path, options);
  const Metadata& metadata = source.model.metadata;
  if (adapted != nullptr &&
      (metadata.text("general.type") != "adapter" || metadata.architecture() != adapted->architecture())) {
    throw InputError(path, "is no LoRA adapter for a {} model", adapted->architecture());
  }
  std::erase_if(source.notices, [](const Notice& notice) { return notice.code == "adapter-alone"; });
  pipeline::Request request;
  request.output = output;
  return pipeline::make_plan(request, std::move(source));
}

}  // namespace

bool WeightPlans::has(std::string_view kind) const {
  for (const pipeline::Plan& plan : plans) {
    if (std::ranges::any_of(plan.files,
                            [&](const pipeline::PlannedFile& file) { return file.path.filename() == kind; }))
      return true;
  }
  return false;
}

WeightPlans plan_weights(const Modelfile& modelfile, const WeightOptions& options, const OllamaStore& store,
                         const Path& work_folder) {
  Origins origins = origins_of(modelfile, store);
  Path model = *origins.models.begin();
  WeightPlans weights;
  weights.parent = std::move(origins.parent);
  if (weights.parent && options.no_projector) {
    std::erase_if(weights.parent->layers, [](const OllamaLayer& layer) { return layer.kind == "projector"; });
  }
  WeightOptions for_model = options;
  for_model.no_projector |= !origins.projectors.empty();
  if (io::is_folder(model) && families::holds_only_adapter(model)) {
    families::LoadOptions& load = for_model.request.load;
    load.loras.insert(load.loras.begin(), {.adapter = model});
    model = load.base ? io::locate_source(*load.base) : families::find_base(model);
  }
  plan_or_inherit_model(model, work_folder / "model", modelfile, for_model, store, weights);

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
    if (io::is_folder(adapter)) {
      load.base = io::is_folder(model) ? options.request.load.base.value_or(model) : options.request.load.base;
    }
    weights.plans.push_back(plan_companion(adapter, work_folder / "adapter", load, &weights.metadata));
  }
  return weights;
}

}  // namespace togguf::tools
