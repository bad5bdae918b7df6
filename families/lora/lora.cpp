#include "families/lora/lora.h"

#include <algorithm>

#include "families/lora/lora_factors.h"
#include "families/registry.h"
#include "families/saved/tensors.h"
#include "io/store/hub_cache.h"
#include "io/store/json_file.h"
#include "tensor/plain_values.h"
#include "tensor/schemes/prequantized.h"
#include "tensor/source_tensor.h"

namespace togguf::families {
namespace {

// Row-major stand-ins for the base model's tensors. They are never decoded: the views that the family makes of them
// show where each row and column goes, however the files pack them.
Checkpoint::Tensors base_stand_ins(const Path& folder, const Json& config) {
  Notices about_the_base;
  Checkpoint::Tensors tensors = read_checkpoint_tensors(folder, config, about_the_base);
  for (auto& [name, view] : tensors) {
    auto source = std::make_shared<SourceTensor>(*view.pieces().front().source);
    source->name = name;
    view = View::of(std::move(source), view.shape());
  }
  return tensors;
}

// Whether llama.cpp's graph can apply an adapter where it uses this tensor. It loads one for any tensor.
bool takes_adapter(const Model& base, std::string_view name) {
  if (name.starts_with("blk.")) name.remove_prefix(name.find('.', 4) + 1);
  const auto is_any = [name](const NameList& stems) {
    return std::ranges::any_of(stems, [name](std::string_view stem) { return name.starts_with(stem); });
  };
  const std::optional<LoraLimits>& limits = architecture_of(base.metadata).lora;
  if (limits && is_any(limits->out_of_reach)) return false;
  return !is_any({"position_embd.", "token_types.", "per_layer_", "altup_", "ffn_latent_", "dense_"});
}

// With no output.weight, llama.cpp would apply the embedding's adapter to the logits too, and abort on its shape.
bool embedding_is_head(const Model& base) {
  if (!architecture_of(base.metadata).has_logits) return false;
  return std::ranges::count(base.tensors, "output.weight", &ModelTensor::name) == 0;
}

void add_factors(const Model& base, LoraUpdates& updates, Model& adapter) {
  for (const ModelTensor& tensor : base.tensors) {
    const bool is_embedding = tensor.name == "token_embd.weight";
    if (!takes_adapter(base, tensor.name) || (is_embedding && embedding_is_head(base))) continue;
    // A tied head that the file repeats stays as it is when only the embedding is adapted.
    const auto source_of = [](const ModelTensor& each) { return each.view.pieces().front().source; };
    if (tensor.name == "output.weight" &&
        source_of(tensor) == source_of(*std::ranges::find(base.tensors, "token_embd.weight", &ModelTensor::name))) {
      continue;
    }
    const std::optional<LoraUpdate> update = carry_updates(tensor, updates, is_embedding);
    if (!update) continue;
    // llama.cpp looks a token up in the embedding's lora_a, so that one alone has a row for each input.
    const size_t last = update->inputs.shape().size() - 1;
    adapter.add(tensor.name + ".lora_a", is_embedding ? update->inputs : update->inputs.transpose(last - 1, last));
    adapter.add(tensor.name + ".lora_b", update->outputs);
  }
}

}  // namespace

LoadedSource load_adapter(const Path& folder, const LoadOptions& options) {
  if (!holds_adapter(folder)) {
    throw InputError(Code{"not-an-adapter"}, folder, "has no {}, so it takes no base model", kAdapterConfig);
  }
  if (!options.loras.empty()) {
    throw UsageError(Code{"merge-into-adapter"}, "{} is taken as an adapter, so none can be merged into it",
                     folder.string());
  }
  const Path base_folder = options.base ? *options.base : find_base(folder);
  const Adapter adapter = read_adapter(folder, AdapterUse::apart);
  if (options.projector)
    throw InputError(Code{"no-vision-tower"}, folder, "is a LoRA adapter, so it has no vision tower");

  const Json base_config = io::load_json(base_folder / "config.json");
  const Family& family = find_family(base_config);
  const Checkpoint::Tensors base_tensors = base_stand_ins(base_folder, base_config);
  Notices about_the_base;
  Model base;
  base.metadata.set("general.architecture", family.architectures.front());
  family.convert(Checkpoint(base_folder, base_config, base_tensors, about_the_base), base);

  LoadedSource loaded;
  loaded.model.metadata.set("general.architecture", base.metadata.architecture());
  adapter.config.write_keys(loaded.model.metadata);
  LoraUpdates updates = read_lora_factors(adapter, base_tensors, loaded.notices);
  loaded.notices.push_back(
      {"adapter-alone", fmt::format("the result is an adapter, not a model: it runs only together with a GGUF of {}",
                                    io::repository_of(base_folder).value_or(base_folder.string()))});
  add_factors(base, updates, loaded.model);
  if (!architecture_of(base.metadata).lora) {
    loaded.notices.push_back(
        {"lora-unchecked", fmt::format("llama.cpp may ignore parts of an adapter for a {} model without saying so",
                                       base.metadata.architecture())});
  }

  size_t untrained = 0;
  for (const auto& [name, update] : updates) {
    if (update.carried) continue;
    // PEFT wraps every module of a given name, and training on text leaves those of a vision tower at zero.
    if (!(is_all_zero(update.outputs) || is_all_zero(update.inputs)) || loaded.model.tensors.empty()) {
      throw InputError(kMergeInstead, folder, "adapts {}, where llama.cpp cannot apply an adapter to this model", name);
    }
    ++untrained;
  }
  if (untrained > 0) {
    loaded.notices.push_back(
        {"adapter-modules-left-out",
         fmt::format("left out {} adapted modules that llama.cpp cannot apply; their updates are zero", untrained)});
  }
  return loaded;
}

}  // namespace togguf::families
