#include "pipeline/plan/prune.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "families/architecture.h"
#include "families/scale_tensors.h"
#include "quant/recipe/tensor_roles.h"

namespace togguf::pipeline {
namespace {

// Keys that count a model's first or last layers.
constexpr std::string_view kLeadingLayerCounts[] = {"leading_dense_block_count", "n_deepstack_layers"};
constexpr std::string_view kTrailingLayerCounts[] = {"nextn_predict_layers", "attention.shared_kv_layers"};

// Keys by which llama.cpp tells a layer's kind from its number, where they hold one number.
constexpr std::string_view kLayerPeriods[] = {"full_attention_interval", "interleave_moe_layer_step",
                                              "moe_every_n_layers", "attention.sliding_window"};

// The RoPE sections may be as many as the layers by chance.
bool is_per_layer_array(std::string_view key, const Value& value, uint32_t layer_count) {
  return value.is_array() && value.size() == layer_count && item_size(value.type()) > 0 &&
         !key.ends_with(".rope.dimension_sections");
}

Value without_items(const Value& array, std::span<const uint32_t> removed) {
  const size_t size = item_size(array.type());
  std::string items;
  for (uint32_t i = 0; i < array.size(); ++i) {
    if (!std::ranges::binary_search(removed, i)) items += array.encoded_items().substr(i * size, size);
  }
  return {array.type(), array.size() - removed.size(), items};
}

void prune_keys(Metadata& metadata, std::span<const uint32_t> layers, uint32_t layer_count) {
  const Metadata before = metadata;
  const std::string prefix = before.architecture() + ".";
  for (const auto& [key, value] : before.entries()) {
    if (key.starts_with(prefix) && is_per_layer_array(key, value, layer_count)) {
      metadata.set(key, without_items(value, layers));
    }
  }

  const auto reduce = [&](std::string_view key, bool trailing) {
    const auto count = quant::hyperparameter(before, key);
    if (!count) return;
    const auto gone = std::ranges::count_if(
        layers, [&](uint32_t layer) { return (trailing ? layer_count - 1 - layer : layer) < *count; });
    metadata.set(prefix + std::string(key), static_cast<uint32_t>(*count - gone));
  };
  reduce("block_count", false);
  for (const std::string_view key : kLeadingLayerCounts) reduce(key, false);
  for (const std::string_view key : families::architecture_of(before).pruning.leading_counts) reduce(key, false);
  for (const std::string_view key : kTrailingLayerCounts) reduce(key, true);
}

void prune_tensor_list(Metadata& metadata, std::span<const uint32_t> layers) {
  const Value* names = metadata.find(families::kTensorNamesKey);
  const Value* flags = metadata.find(families::kFourBitInputKey);
  if (names == nullptr || flags == nullptr || flags->numbers().size() != names->texts().size()) return;
  std::vector<std::string> kept;
  std::vector<uint32_t> removed;
  for (const std::string_view name : names->texts()) {
    std::optional<std::string> renamed = quant::name_after_pruning(name, layers);
    renamed ? kept.push_back(std::move(*renamed))
            : removed.push_back(static_cast<uint32_t>(kept.size() + removed.size()));
  }
  metadata.set(families::kFourBitInputKey, without_items(*flags, removed));
  metadata.set(families::kTensorNamesKey, kept);
}

// Some models name, for each layer, the one whose cache it reads. The removed layers' own items are gone by now.
void renumber_cache_sources(Metadata& metadata, std::span<const uint32_t> layers) {
  const std::string key = metadata.architecture() + ".attention.kv_source_map";
  const Value* map = metadata.find(key);
  if (map == nullptr || !map->is_array()) return;
  std::vector<int32_t> sources;
  for (const double source : map->numbers()) {
    if (!(source >= 0 && source <= INT32_MAX)) throw Error("{} holds {}, which is no layer", key, source);
    const auto next = std::ranges::lower_bound(layers, source);
    if (next != layers.end() && *next == source) {
      throw Error("layer {} cannot be pruned without the later layers that read its cache", source);
    }
    sources.push_back(static_cast<int32_t>(source) - static_cast<int32_t>(next - layers.begin()));
  }
  metadata.set(key, sources);
}

bool has_periodic_layers(const Metadata& metadata) {
  if (families::architecture_of(metadata).pruning.periodic) return true;
  const Value* pattern = metadata.find(metadata.architecture() + ".attention.sliding_window_pattern");
  if (pattern != nullptr && pattern->is_array()) return false;
  return std::ranges::any_of(kLayerPeriods,
                             [&](std::string_view key) { return quant::hyperparameter(metadata, key) > 1U; });
}

}  // namespace

void prune_layers(families::Model& model, std::span<const uint32_t> layers, Notices& notices) {
  if (layers.empty()) return;
  const uint32_t layer_count = quant::hyperparameter(model.metadata, "block_count").value_or(0);
  if (layers.back() >= layer_count) {
    throw Error("there is no layer {} to prune: the model has {} layers, counted from 0", layers.back(), layer_count);
  }
  if (layers.size() == layer_count) throw Error("pruning would remove all {} layers of the model", layer_count);

  std::vector<families::ModelTensor> kept;
  for (families::ModelTensor& tensor : model.tensors) {
    if (tensor.name.starts_with("per_layer_token_embd.") || tensor.name.starts_with("per_layer_model_proj.")) {
      throw Error("pruning cannot take a layer's share out of {}", tensor.name);
    }
    if (tensor.name.starts_with("enc.blk.")) throw Error("the layers of a T5 model cannot be pruned");
    if (auto name = quant::name_after_pruning(tensor.name, layers)) {
      kept.push_back({std::move(*name), std::move(tensor.view), tensor.fixed_type});
    }
  }
  model.tensors = std::move(kept);
  prune_keys(model.metadata, layers, layer_count);
  renumber_cache_sources(model.metadata, layers);
  prune_tensor_list(model.metadata, layers);

  const bool renumbers = layers.front() + layers.size() < layer_count;
  if (renumbers && has_periodic_layers(model.metadata)) {
    notices.push_back({"pruning-renumbers-layers",
                       "llama.cpp may tell this model's kinds of layer apart by their numbers, which pruning "
                       "changes; prune whole periods of layers, and check the result with togguf verify"});
  }
}

}  // namespace togguf::pipeline
