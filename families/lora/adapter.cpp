#include "families/lora/adapter.h"

#include <re2/re2.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "families/lora/base_names.h"
#include "tensor/schemes/prequantized.h"

namespace togguf::families {
namespace {

// A state dict that PEFT did not save itself has the adapter's name after the role.
const RE2& adapter_roles() {
  static const RE2 roles(R"((.+?)\.(lora_(?:embedding_)?[AB]|lora_magnitude_vector|trainable_tokens_delta)(\..+)?)");
  return roles;
}

std::string without_peft_wrappers(std::string_view name) {
  constexpr std::string_view kModel = "base_model.model.";
  if (name.starts_with(kModel)) name.remove_prefix(kModel.size());
  std::string bare(name);
  for (const std::string_view part :
       {".base_layer", ".token_adapter", ".modules_to_save.default", ".modules_to_save"}) {
    bare = replace_all(bare, part, "");
  }
  return bare;
}

// `parts` are by role.
AdaptedModule module_of(const AdapterFiles& files, const std::string& wrapped, Checkpoint::Tensors parts) {
  const auto take = [&parts](const std::string& role) -> std::optional<View> {
    auto node = parts.extract(role);
    return node ? std::optional(std::move(node.mapped())) : std::nullopt;
  };
  const bool is_embedding = parts.contains("lora_embedding_A") || parts.contains("lora_embedding_B");
  const auto factor = [&](char letter) {
    const std::string role = fmt::format("lora_{}{}", is_embedding ? "embedding_" : "", letter);
    if (std::optional<View> found = take(role)) return *std::move(found);
    throw InputError(files.folder, "has only one factor of a pair: {}.{}{} is missing", wrapped, role,
                     is_embedding ? "" : ".weight");
  };
  AdaptedModule module = {.name = without_peft_wrappers(wrapped),
                          .depth = static_cast<size_t>(std::ranges::count(split(wrapped, '.'), "base_layer")),
                          .is_embedding = is_embedding,
                          .down = factor('A'),
                          .up = factor('B'),
                          .bias = take("lora_B.bias"),
                          .magnitudes = take("lora_magnitude_vector")};
  if (!parts.empty()) throw InputError(files.folder, "{}.{} has no place in LoRA", wrapped, parts.begin()->first);
  if (files.config.get("use_dora", false) != module.magnitudes.has_value()) {
    throw InputError(files.folder, "{} has {} lora_magnitude_vector, but use_dora is {}", wrapped,
                     module.magnitudes ? "a" : "no", !module.magnitudes);
  }
  return module;
}

void add_token_rows(Adapter& adapter, const std::string& module, const View& rows) {
  std::optional<std::vector<uint32_t>> tokens = adapter.config.trained_tokens(module);
  if (tokens) {
    adapter.token_rows[module + ".weight"] = {*std::move(tokens), rows};
  } else if (common_spelling(module) != kHeadSpelling) {  // A tied head repeats the embedding's.
    throw rows.mismatch(fmt::format("{} has no trainable_token_indices for it", kAdapterConfig));
  }
}

}  // namespace

InputError Adapter::no_place_for(std::string_view name) const {
  return {kWrongBase, folder, "adapts {}, but the base model has no such weight of its own", name};
}

Adapter read_adapter(const Path& folder, AdapterUse use) {
  const AdapterFiles files = read_adapter_files(folder);
  Adapter adapter = {.folder = folder, .config = LoraConfig(files.config, use)};
  std::map<std::string, Checkpoint::Tensors> parts;
  for (const auto& [name, view] : files.tensors) {
    // Beside a saved module, PEFT sometimes keeps what it was before training.
    if (name.find(".original_module.") != std::string::npos || name.find("_tokens_original") != std::string::npos) {
      continue;
    }
    // What a trainer under DeepSpeed's ZeRO-3 saves unless it gathers the weights.
    if (element_count(view.shape()) == 0) throw view.mismatch("should hold weights; were they gathered for saving?");
    std::string module;
    std::string role;
    std::string rest;
    if (!RE2::FullMatch(name, adapter_roles(), &module, &role, &rest)) {
      adapter.saved.emplace(without_peft_wrappers(name), view);
      continue;
    }
    require_weights(view);
    if (role == "trainable_tokens_delta") {
      add_token_rows(adapter, without_peft_wrappers(module), view);
    } else if (!parts[module].emplace(rest.ends_with(".bias") ? role + ".bias" : role, view).second) {
      throw InputError(folder, "adapts {} twice; save one adapter alone", without_peft_wrappers(module));
    }
  }
  for (auto& [wrapped, tensors] : parts) adapter.modules.push_back(module_of(files, wrapped, std::move(tensors)));
  if (adapter.modules.empty() && (use == AdapterUse::apart || adapter.saved.size() + adapter.token_rows.size() == 0)) {
    throw InputError(folder, "holds no LoRA factors");
  }
  return adapter;
}

void refuse_unmerged_factors(const Path& folder, const Checkpoint::Tensors& tensors) {
  for (const auto& [name, view] : tensors) {
    if (name.find(".lora_") == std::string::npos || !RE2::FullMatch(name, adapter_roles())) continue;
    throw InputError(Code{"unmerged-adapter"}, folder,
                     "holds {}, so it was saved with its LoRA adapter unmerged, and such files do not record the "
                     "adapter's alpha; save the adapter alone with PEFT's save_pretrained()",
                     name);
  }
}

}  // namespace togguf::families
