#include "families/load.h"

#include <algorithm>

#include "families/lora/adapter.h"
#include "families/lora/lora.h"
#include "families/lora/merge.h"
#include "families/projector.h"
#include "families/registry.h"
#include "families/saved/mistral_layout.h"
#include "families/saved/tensors.h"
#include "families/tokenizer/tokenizer.h"

namespace togguf::families {
namespace {

std::optional<uint32_t> embedding_rows(const Model& model) {
  const auto embedding = std::ranges::find(model.tensors, "token_embd.weight", &ModelTensor::name);
  if (embedding == model.tensors.end()) return std::nullopt;
  return static_cast<uint32_t>(embedding->view.size(0));
}

}  // namespace

LoadedSource load_checkpoint(const Path& folder, const LoadOptions& options) {
  if (options.base || holds_only_adapter(folder)) return load_adapter(folder, options);
  const Json config = load_checkpoint_config(folder);
  const Family& family = find_family(config);

  LoadedSource loaded;
  // transformers would apply it on loading.
  if (holds_adapter(folder) && options.loras.empty()) {
    loaded.notices.push_back({"adapter-not-applied", "the folder also holds a LoRA adapter, which was not applied"});
  }
  Model& model = loaded.model;
  model.metadata.set("general.architecture", family.architectures.front());
  model.metadata.set("general.type", "model");
  const bool is_architecture_known = family.architectures.size() == 1;
  TokenizerRequest request = {.folder = folder, .config = config, .pre_tokenizer = options.pre_tokenizer};
  for (const LoraMerge& merge : options.loras) request.put_first(merge.adapter);
  PendingTokenizer tokenizer(std::move(request),
                             is_architecture_known ? std::optional(family.architectures.front()) : std::nullopt);
  const auto read_tokenizer = [&] { tokenizer.add(embedding_rows(model), model.metadata, loaded.notices); };
  {
    // Frees the checkpoint before the tokenizer's keys are made, unless a projector may need them.
    MergeTarget merged = {folder, model.metadata, config, read_checkpoint_tensors(folder, config, loaded.notices)};
    refuse_unmerged_factors(folder, merged.tensors);
    merge_adapters(options.loras, merged, loaded.notices);
    const Checkpoint source(folder, merged.config, std::move(merged.tensors), loaded.notices,
                            {.prediction_layers = options.prediction_layers});
    family.convert(source, model);
    if (options.projector) read_tokenizer();
    convert_towers(source, options.projector, loaded);
    source.require_all_used(family.name);
  }
  if (!options.projector) read_tokenizer();
  return loaded;
}

}  // namespace togguf::families
