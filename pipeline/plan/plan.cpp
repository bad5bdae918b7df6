#include "pipeline/plan/plan.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "families/architecture.h"
#include "families/oldest_build.h"
#include "families/scale_tensors.h"
#include "pipeline/plan/fingerprint.h"
#include "pipeline/plan/kept_scales.h"
#include "pipeline/plan/ladder_notices.h"
#include "pipeline/plan/prune.h"

namespace togguf::pipeline {
namespace {

constexpr std::string_view kTypePlaceholder = "{type}";
constexpr uint32_t kQuantizationVersion = 2;

// One model in one type, which becomes one file or its splits.
struct Variant {
  Path output;
  Metadata metadata;
  quant::Recipe recipe;
  size_t first_tensor;
};

Variant make_variant(const Path& output, Metadata metadata, quant::Recipe recipe, size_t first_tensor) {
  metadata.set("general.file_type", recipe.file_type);
  metadata.set("general.quantization_version", kQuantizationVersion);
  return {replace_all(output.string(), kTypePlaceholder, recipe.name), std::move(metadata), std::move(recipe),
          first_tensor};
}

void add_files(Plan& plan, Variant variant, const SplitOptions& splits, std::string_view content_id, Notices& notices) {
  std::vector<io::GgufTensor> tensors;
  for (const TensorType type : variant.recipe.types) {
    const PlannedTensor& tensor = plan.tensors[variant.first_tensor + tensors.size()];
    tensors.push_back({tensor.name, tensor.view.shape(), type});
  }
  const std::string id = splits.any() ? plan_id(content_id, variant.metadata, tensors, splits) : "";
  std::optional<uint32_t> oldest_build = families::oldest_build(variant.metadata, variant.recipe.types);
  if (oldest_build && families::has_kept_scales(tensors)) oldest_build = families::kTargetBuild;
  std::vector<FileLayout> layouts = lay_out_files(std::move(variant.metadata), tensors, splits, id, notices);

  size_t next = variant.first_tensor;
  for (size_t index = 0; index < layouts.size(); ++index) {
    FileLayout& layout = layouts[index];
    const size_t first = next;
    for (const io::GgufTensor& tensor : layout.tensors) {
      plan.tensors[next++].placements.push_back({plan.files.size(), tensor.type, layout.header.size() + tensor.offset});
    }
    const Path path = layouts.size() > 1 ? io::split_path(variant.output, index, layouts.size()) : variant.output;
    plan.files.push_back(
        {path, variant.output, variant.recipe.name, std::move(layout.header), layout.size, first, next, oldest_build});
  }
}

void add_tensors(Plan& plan, families::Model& model, std::span<const quant::TensorFacts> facts) {
  for (size_t i = 0; i < facts.size(); ++i) {
    plan.tensors.push_back({facts[i].name, std::move(model.tensors[i].view), facts[i].has_importance});
  }
}

// A ladder's other files want the same weights decoded, so there the variant gets tensors of its own.
void add_kept_scales(Plan& plan, Variant& variant, std::span<const quant::TensorFacts> facts, const Request& request) {
  const std::vector<size_t> kept = tensors_with_kept_scales(facts, variant.recipe.types);
  if (kept.empty()) return;
  if (request.is_ladder()) {
    variant.first_tensor = plan.tensors.size();
    for (size_t i = 0; i < facts.size(); ++i) {
      plan.tensors.push_back({facts[i].name, plan.tensors[i].view, facts[i].has_importance});
    }
  }
  keep_scales(plan, variant.first_tensor, kept, variant.metadata);
  variant.recipe.types.resize(plan.tensors.size() - variant.first_tensor, TensorType::F32);
}

std::shared_ptr<const quant::Imatrix> load_imatrix(const Request& request, std::span<quant::TensorFacts> facts,
                                                   Notices& notices) {
  quant::ImatrixOptions options = request.imatrix.value();
  options.pruned_layers = request.pruned_layers;
  return std::make_shared<const quant::Imatrix>(options, facts, notices);
}

// The importance matrix knows a tensor by its index, so it must learn of those that a variant has to itself.
void extend_imatrix(Plan& plan, const Request& request) {
  std::vector<quant::TensorFacts> facts;
  facts.reserve(plan.tensors.size());
  for (const PlannedTensor& tensor : plan.tensors) facts.push_back({.name = tensor.name, .shape = tensor.view.shape()});
  Notices repeated;
  plan.imatrix = load_imatrix(request, facts, repeated);
}

std::vector<Rung> all_rungs(const Request& request) {
  std::vector<Rung> rungs;
  rungs.reserve(request.types.size() + request.rungs.size());
  for (const std::string& type : request.types) rungs.push_back({.type = type});
  rungs.insert(rungs.end(), request.rungs.begin(), request.rungs.end());
  return rungs;
}

quant::Recipe recipe_of(const Rung& rung, const quant::ModelFacts& model, quant::RecipeOptions options,
                        Notices& notices) {
  options.tensor_types.insert(options.tensor_types.begin(), rung.tensor_types.begin(), rung.tensor_types.end());
  quant::Recipe recipe = quant::choose_types(rung.type, model, options, notices);
  if (!rung.name.empty()) recipe.name = rung.name;
  return recipe;
}

void add_model(Plan& plan, const Request& request, Source& source) {
  if (!request.pruned_layers.empty()) prune_layers(source.model, request.pruned_layers, plan.notices);
  std::vector<quant::TensorFacts> facts = tensor_facts(source.model);
  if (request.imatrix) {
    plan.imatrix = load_imatrix(request, facts, plan.notices);
    plan.imatrix->describe(source.model.metadata);
    for (const auto& file : plan.imatrix->files()) plan.inputs.push_back(file);
  }
  const quant::ModelFacts model = {.metadata = source.model.metadata,
                                   .tensors = facts,
                                   .from_gguf = source.is_gguf,
                                   .has_imatrix = plan.imatrix && !plan.imatrix->empty(),
                                   .exceptions = families::architecture_of(source.model.metadata).mix};
  add_tensors(plan, source.model, facts);
  const std::string content = request.splits.any() ? content_id(plan) : "";
  LadderNotices ladder;
  for (const Rung& rung : all_rungs(request)) {
    Notices notices;
    Variant variant =
        make_variant(request.output, source.model.metadata, recipe_of(rung, model, request.recipe, notices), 0);
    add_kept_scales(plan, variant, facts, request);
    io::apply_edits(request.edits, variant.metadata, notices);
    add_files(plan, std::move(variant), request.splits, content, notices);
    ladder.add(plan.files.back().whole, notices);
  }
  ladder.report(plan.notices);
  if (plan.imatrix && plan.tensors.size() > facts.size()) extend_imatrix(plan, request);
}

void add_projector(Plan& plan, const Request& request, families::Model& projector) {
  const std::vector<quant::TensorFacts> facts = tensor_facts(projector);
  const auto choose = [&](std::string_view type) {
    return quant::choose_types(type, {projector.metadata, facts}, {}, plan.notices);
  };
  // 16 bits: the model's if it has them, else the source's, else F16.
  const std::string& model_type = plan.files[0].type_name;
  const bool has_16_bits = !request.is_ladder() && (model_type == "F16" || model_type == "BF16");
  quant::Recipe recipe = choose(request.projector_type.value_or(has_16_bits ? model_type : "auto"));
  if (!request.projector_type && recipe.name == "F32") recipe = choose("f16");

  Variant variant = make_variant(*request.projector_output, projector.metadata, std::move(recipe), plan.tensors.size());
  add_tensors(plan, projector, facts);
  add_files(plan, std::move(variant), {}, "", plan.notices);
}

void require_distinct_outputs(const Plan& plan) {
  std::set<Path> seen;
  for (const PlannedFile& file : plan.files) {
    const Path path = std::filesystem::weakly_canonical(std::filesystem::absolute(io::folder_of(file.path)));
    if (!seen.insert(path / file.path.filename()).second) {
      throw UsageError("two outputs would both be {}", file.path.string());
    }
  }
}

}  // namespace

Source load_source(const Request& request) {
  families::LoadOptions options = request.load;
  options.projector = request.projector_output.has_value();
  return load_source(request.source, options);
}

Plan make_plan(const Request& request) { return make_plan(request, load_source(request)); }

Plan make_plan(const Request& request, Source source) {
  if (request.is_ladder() && request.output.string().find(kTypePlaceholder) == std::string::npos) {
    throw UsageError("several types need {0} in the output's name, as in 'model-{0}.gguf'", kTypePlaceholder);
  }
  Plan plan = {.source = source.path, .inputs = source.files, .notices = source.notices};
  add_model(plan, request, source);
  if (source.projector && request.projector_output) add_projector(plan, request, *source.projector);
  require_distinct_outputs(plan);

  std::set<std::string> said;  // a projector's type may be chosen twice
  std::erase_if(plan.notices, [&](const Notice& notice) { return !said.insert(notice.text).second; });
  return plan;
}

}  // namespace togguf::pipeline
