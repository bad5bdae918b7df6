#include "families/lora.h"

#include <algorithm>

#include "families/lora_config.h"
#include "families/lora_update.h"
#include "families/plain_values.h"
#include "families/prequantized.h"
#include "families/registry.h"
#include "families/source_tensor.h"
#include "io/text.h"
#include "io/weights.h"

namespace togguf::families {
namespace {

constexpr std::string_view kAdapterConfig = "adapter_config.json";
constexpr std::string_view kMergeAdvice = "merge the adapter into the model and convert that";

// Row-major stand-ins for the base model's tensors. They are never decoded: the views that the family makes of them
// show where each row and column goes, however the files pack them.
Checkpoint::Tensors base_stand_ins(const Path& folder, const io::Json& config) {
  Checkpoint::Tensors tensors = logical_tensors(io::read_weights(folder), config);
  for (auto& [name, view] : tensors) {
    auto source = std::make_shared<SourceTensor>(*view.pieces().front().source);
    source->name = name;
    view = View::of(std::move(source), view.shape());
  }
  return tensors;
}

// PEFT names a module as transformers does in memory, and the wrappers there differ from those in the files.
std::string without_wrappers(std::string_view name) {
  std::string bare = fmt::format(".{}", name);
  for (const std::string_view wrapper :
       {".base_model.", ".model.", ".language_model.", ".vision_model.", ".transformer.", ".backbone.", ".bert."}) {
    while (bare.find(wrapper) != std::string::npos) bare = replace_all(bare, wrapper, ".");
  }
  return bare;
}

// Whether llama.cpp's graph can apply an adapter where it uses this tensor. It loads one for any tensor.
bool takes_adapter(const Model& base, std::string_view name) {
  if (name.starts_with("blk.")) name.remove_prefix(name.find('.', 4) + 1);
  const auto is_any = [name](std::initializer_list<std::string_view> stems) {
    return std::ranges::any_of(stems, [name](std::string_view stem) { return name.starts_with(stem); });
  };
  const std::string architecture = base.metadata.architecture();
  if (architecture.starts_with("deepseek2") && is_any({"attn_q", "attn_k", "attn_v", "output."})) return false;
  // It asks for more precision in these products, and aborts when it finds an adapter's sum in their place.
  if (architecture.starts_with("glm4") && is_any({"attn_output.", "ffn_down.", "ffn_down_shexp."})) return false;
  return !is_any({"position_embd.", "token_types.", "per_layer_", "altup_", "ffn_latent_", "dense_"});
}

// With no output.weight, llama.cpp would apply the embedding's adapter to the logits too, and abort on its shape.
bool embedding_is_head(const Model& base) {
  const std::string architecture = base.metadata.architecture();
  if (architecture.find("bert") != std::string::npos || architecture == "gemma-embedding") return false;
  return std::ranges::count(base.tensors, "output.weight", &ModelTensor::name) == 0;
}

class AdapterReader {
 public:
  AdapterReader(const Path& folder, const Checkpoint::Tensors& base) : folder_(folder), base_(base) {
    for (auto& [name, view] : logical_tensors(io::read_weights(folder, "adapter_model"), io::Json())) {
      // A state dict that PEFT did not save itself still names the adapter.
      tensors_.emplace(replace_all(name, ".default", ""), std::move(view));
    }
    for (const auto& [name, view] : base) base_names_.emplace(without_wrappers(name), name);
  }

  LoraUpdates read(const LoraConfig& config, Notices& notices) {
    LoraUpdates updates;
    for (const auto& [name, view] : tensors_) {
      const auto module_before = [&name](std::string_view suffix) {
        return name.ends_with(suffix) ? name.substr(0, name.size() - suffix.size()) : "";
      };
      if (const std::string linear = module_before(".lora_A.weight"); !linear.empty()) {
        add_update(updates, config, linear, view, linear + ".lora_B.weight", false);
      } else if (const std::string embedding = module_before(".lora_embedding_A"); !embedding.empty()) {
        add_update(updates, config, embedding, view, embedding + ".lora_embedding_B", true);
      } else if (const std::string frozen = module_before(".base_layer.weight"); !frozen.empty()) {
        if (view.shape() != base_weight(frozen).second.shape()) {
          throw view.mismatch(fmt::format("the base model's has shape {}, and an adapter cannot add tokens; {}",
                                          to_string(base_weight(frozen).second.shape()), kMergeAdvice));
        }
        notices.push_back(fmt::format("left out {}, taking it to be PEFT's copy of the base model's weight", name));
      } else if (!name.ends_with(".lora_B.weight") && !name.ends_with(".lora_embedding_B")) {
        throw InputError(folder_, "{} is not a LoRA factor, and llama.cpp applies nothing else; {}", name,
                         kMergeAdvice);
      } else {
        partner(replace_all(replace_all(name, ".lora_B", ".lora_A"), "_embedding_B", "_embedding_A"));
      }
    }
    return updates;
  }

 private:
  const View& partner(const std::string& name) const {
    const auto found = tensors_.find(name);
    if (found == tensors_.end()) throw InputError(folder_, "has only one factor of a pair: {} is missing", name);
    return found->second;
  }

  const Checkpoint::Tensors::value_type& base_weight(const std::string& module) const {
    const auto found = base_names_.find(without_wrappers(module + ".weight"));
    if (found == base_names_.end()) {
      throw InputError(folder_, "adapts {}, but the base model has no such weight of its own; is --base right?",
                       module);
    }
    return *base_.find(found->second);
  }

  void add_update(LoraUpdates& updates, const LoraConfig& config, const std::string& module, const View& down,
                  const std::string& up_name, bool is_embedding) const {
    constexpr std::string_view kPeftWrapper = "base_model.model.";
    const std::string inner = module.starts_with(kPeftWrapper) ? module.substr(kPeftWrapper.size()) : module;
    const auto& [name, weight] = base_weight(module);
    const View& up = partner(up_name);
    const uint64_t rank = config.rank_of(inner);
    for (const View* factor : {&down, &up}) {
      require_weights(*factor);
      if (factor->shape().size() != 2 || factor->size(factor == &up ? 1 : 0) != rank) {
        throw factor->mismatch(fmt::format("{} implies a matrix of rank {}", kAdapterConfig, rank));
      }
    }
    // PEFT sets fan_in_fan_out by the kind of each module, whatever its config says. The family knows that too, so
    // either order will do here.
    const Shape transposed = {down.size(1), up.size(0)};
    if (weight.shape() != transposed && (is_embedding || weight.shape() != Shape{up.size(0), down.size(1)})) {
      throw weight.mismatch(
          fmt::format("the adapter maps {} inputs to {} outputs there; is --base right?", down.size(1), up.size(0)));
    }
    const float correction = config.correction_of(inner);
    const LoraUpdate update = {correction == 1 ? up : up.times(correction), down.transpose(0, 1), weight.size(1)};
    if (!updates.emplace(name, update).second) throw InputError(folder_, "adapts {} twice", name);
  }

  Path folder_;
  Checkpoint::Tensors tensors_;
  const Checkpoint::Tensors& base_;
  std::map<std::string, std::string, std::less<>> base_names_;
};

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

bool is_adapter(const Path& folder, const LoadOptions& options) {
  return options.base || (exists(folder / kAdapterConfig) && !exists(folder / "config.json"));
}

LoadedSource load_adapter(const Path& folder, const LoadOptions& options) {
  if (!exists(folder / kAdapterConfig)) {
    throw InputError(folder, "has no {}, and --base is only for a PEFT adapter", kAdapterConfig);
  }
  const LoraConfig config(folder / kAdapterConfig);
  if (!options.base) throw InputError(folder, "is a LoRA adapter; name the model that it adapts with --base DIR");
  if (options.projector) throw InputError(folder, "is a LoRA adapter, so it has no vision tower for --mmproj");

  const io::Json base_config = io::Json::load(*options.base / "config.json");
  const Family& family = find_family(base_config);
  const Checkpoint::Tensors base_tensors = base_stand_ins(*options.base, base_config);
  Notices about_the_base;
  Model base;
  base.metadata.set("general.architecture", family.gguf_architecture);
  family.convert(Checkpoint(*options.base, base_config, base_tensors, about_the_base), base);

  LoadedSource loaded;
  loaded.model.metadata.set("general.architecture", base.metadata.architecture());
  config.write_keys(loaded.model.metadata);
  LoraUpdates updates = AdapterReader(folder, base_tensors).read(config, loaded.notices);
  if (updates.empty()) throw InputError(folder, "holds no LoRA factors");
  add_factors(base, updates, loaded.model);

  size_t untrained = 0;
  for (const auto& [name, update] : updates) {
    if (update.carried) continue;
    // PEFT wraps every module of a given name, and training on text leaves those of a vision tower at zero.
    if (!(is_all_zero(update.outputs) || is_all_zero(update.inputs)) || loaded.model.tensors.empty()) {
      throw InputError(folder, "adapts {}, where llama.cpp cannot apply an adapter to this model; {}", name,
                       kMergeAdvice);
    }
    ++untrained;
  }
  if (untrained > 0) {
    loaded.notices.push_back(
        fmt::format("left out {} adapted modules that llama.cpp cannot apply; their updates are zero", untrained));
  }
  return loaded;
}

}  // namespace togguf::families
