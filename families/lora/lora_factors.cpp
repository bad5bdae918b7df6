#include "families/lora/lora_factors.h"

#include "base/text.h"
#include "io/checkpoint/weights.h"
#include "tensor/schemes/prequantized.h"

namespace togguf::families {
namespace {

// PEFT names a module as transformers does in memory, and the wrappers there differ from those in the files.
std::string without_wrappers(std::string_view name) {
  std::string bare = fmt::format(".{}", name);
  for (const std::string_view wrapper :
       {".base_model.", ".model.", ".language_model.", ".vision_model.", ".transformer.", ".backbone.", ".bert."}) {
    while (bare.find(wrapper) != std::string::npos) bare = replace_all(bare, wrapper, ".");
  }
  return bare;
}

class AdapterReader {
 public:
  AdapterReader(const Path& folder, const Checkpoint::Tensors& base) : folder_(folder), base_(base) {
    for (auto& [name, view] : logical_tensors(io::read_weights(folder, "adapter_model"), Json())) {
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
        notices.push_back({"adapter-copy-left-out",
                           fmt::format("left out {}, taking it to be PEFT's copy of the base model's weight", name)});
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
      throw InputError(Code{"wrong-base"}, folder_, "adapts {}, but the base model has no such weight of its own",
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
      throw weight.mismatch(fmt::format("the adapter maps {} inputs to {} outputs there", down.size(1), up.size(0)))
          .with({"wrong-base"});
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

}  // namespace

LoraUpdates read_lora_factors(const Path& folder, const LoraConfig& config, const Checkpoint::Tensors& base,
                              Notices& notices) {
  return AdapterReader(folder, base).read(config, notices);
}

}  // namespace togguf::families
