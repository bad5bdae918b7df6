#include "families/lora/lora_factors.h"

#include <algorithm>
#include <cmath>

#include "families/blocks/stored_values.h"
#include "families/lora/base_names.h"
#include "tensor/decode/piece_reader.h"
#include "tensor/schemes/prequantized.h"

namespace togguf::families {
namespace {

// A trainer may have loaded the base in another type of 16 bits.
bool has_same_weights(const View& copy, const View& original) {
  constexpr uint64_t kWeightsAtOnce = 1 << 20;
  constexpr float kBf16Rounding = 0x1p-8F;
  constexpr float kSmallestF16 = 0x1p-24F;
  if (copy.shape() != original.shape()) return false;
  require_weights(copy);
  const std::optional<TensorType> type = native_type(*copy.pieces().at(0).source);
  const bool is_rounded = type != TensorType::F32 && type != native_type(*original.pieces().at(0).source);
  const auto is_same = [is_rounded](float left, float right) {
    return left == right || (is_rounded && std::abs(left - right) <= kBf16Rounding * std::abs(right) + kSmallestF16);
  };
  const uint64_t total = element_count(copy.shape());
  for (uint64_t first = 0; first < total; first += kWeightsAtOnce) {
    const auto part = [&](const View& view) {
      return read_stored_weights(view.reshape({total}).slice(0, first, std::min(kWeightsAtOnce, total - first)));
    };
    if (!std::ranges::equal(part(copy), part(original), is_same)) return false;
  }
  return true;
}

void require_only_copies(const Adapter& adapter, const Checkpoint::Tensors& base, const BaseNames& names,
                         Notices& notices) {
  for (const auto& [name, view] : adapter.saved) {
    std::optional<std::string> original = names.find(name);
    if (!original && common_spelling(name) == kHeadSpelling) original = names.find_spelled(kEmbeddingSpelling);
    if (original && view.shape().size() == 2 && view.size(0) != base.at(*original).size(0)) {
      throw view
          .mismatch(fmt::format("the base model's has shape {}, and an adapter cannot add tokens",
                                to_string(base.at(*original).shape())))
          .with(kMergeInstead);
    }
    if (!original || !has_same_weights(view, base.at(*original))) {
      throw InputError(kMergeInstead, adapter.folder,
                       "{} is not a LoRA factor nor a copy of the base model's, and llama.cpp applies nothing else",
                       name);
    }
    notices.push_back({"adapter-copy-left-out", fmt::format("left out {}, a copy of the base model's", name)});
  }
}

LoraUpdate update_of(const Adapter& adapter, const AdaptedModule& module, const View& weight) {
  const View& down = module.down;
  const View& up = module.up;
  const uint64_t rank = adapter.config.rank_of(module.name);
  for (const View* factor : {&down, &up}) {
    if (factor->shape().size() != 2 || factor->size(factor == &up ? 1 : 0) != rank) {
      throw factor->mismatch(fmt::format("{} implies a matrix of rank {}", kAdapterConfig, rank));
    }
  }
  // PEFT sets fan_in_fan_out by the kind of each module, whatever its config says. The family knows that too, so
  // either order will do here.
  const Shape transposed = {down.size(1), up.size(0)};
  if (weight.shape() != transposed && (module.is_embedding || weight.shape() != Shape{up.size(0), down.size(1)})) {
    throw weight.mismatch(fmt::format("the adapter maps {} inputs to {} outputs there", down.size(1), up.size(0)))
        .with(kWrongBase);
  }
  const float correction = adapter.config.correction_of(module.name);
  return {correction == 1 ? up : up.times(correction), down.transpose(0, 1), weight.size(1)};
}

}  // namespace

LoraUpdates read_lora_factors(const Adapter& adapter, const Checkpoint::Tensors& base, Notices& notices) {
  const auto refusal = [&](const std::string& module, std::string_view what) {
    return InputError(kMergeInstead, adapter.folder, "trains {} as {}, which llama.cpp cannot apply", module, what);
  };
  if (!adapter.token_rows.empty()) throw refusal(adapter.token_rows.begin()->first, "single tokens");
  const BaseNames names(base);
  require_only_copies(adapter, base, names, notices);
  LoraUpdates updates;
  for (const AdaptedModule& module : adapter.modules) {
    if (module.bias) throw refusal(module.name, "factors with a bias");
    const std::optional<std::string> name = names.find(module.name + ".weight");
    if (!name && common_spelling(module.name) == kHeadSpelling) throw refusal(module.name, "a tied head");
    if (!name) throw adapter.no_place_for(module.name);
    if (!updates.emplace(*name, update_of(adapter, module, base.at(*name))).second) {
      throw InputError(adapter.folder, "adapts {} twice", *name);
    }
  }
  return updates;
}

}  // namespace togguf::families
