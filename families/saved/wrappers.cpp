#include "families/saved/wrappers.h"

#include <algorithm>
#include <optional>
#include <set>
#include <span>

#include "base/text.h"

namespace togguf::families {
namespace {

using io::StoredTensor;
using NameParts = std::vector<std::string>;

constexpr std::string_view kWrapperParts[] = {
    "_orig_mod",                   // torch.compile
    "_checkpoint_wrapped_module",  // activation checkpointing and offloading
    "_fsdp_wrapped_module",
    "_fpw_module",       // FSDP before PyTorch 1.13
    "module",            // DistributedDataParallel, DeepSpeed
    "_forward_module",   // Lightning
    "_original_module",  // Fabric
    "pretrained_model",  // TRL's models with a value head
};
// Every name that remove_wrappers() changes has one of these in it.
constexpr std::string_view kWrapperSigns[] = {"module", "_orig_mod", "base_", "pretrained_", "lm_head"};
// What a trainer keeps beside the model, at the top of the names.
constexpr std::string_view kTrainersModules[] = {"v_head", "value_head", "value_model", "ref_model", "n_averaged"};
// The first parts of a model's own names.
constexpr std::string_view kModelRoots[] = {"model",   "transformer", "backbone",  "language_model",
                                            "thinker", "bert",        "nomic_bert"};
// transformers 5.5 saved these under the language model, to which they do not belong.
constexpr std::string_view kTowerModules[] = {"visual",      "vision_tower", "multi_modal_projector",
                                              "audio_tower", "embed_vision", "embed_audio"};

bool is_listed_part(std::string_view part, std::span<const std::string_view> parts) {
  return std::ranges::find(parts, part) != parts.end();
}

// Half a million names are not split for nothing.
bool may_be_wrapped(std::string_view name) {
  return std::ranges::any_of(kWrapperSigns, [name](std::string_view sign) { return name.find(sign) != name.npos; });
}

bool may_be_nested(std::string_view name) {
  constexpr std::string_view kPart = "language_model.";
  const size_t at = name.find(kPart);
  if (at == name.npos) return false;
  name.remove_prefix(at + kPart.size());
  return !name.starts_with("layers.") && !name.starts_with("model.layers.");
}

bool belongs_to_trainer(const StoredTensor& tensor) {
  const std::string_view name = tensor.name;
  return is_listed_part(name.substr(0, name.find('.')), kTrainersModules) || name.ends_with("._extra_state");
}

const StoredTensor* first_from(const std::vector<StoredTensor>& sorted, const std::string& prefix) {
  const auto found = std::ranges::lower_bound(sorted, prefix, {}, &StoredTensor::name);
  return found != sorted.end() && found->name.starts_with(prefix) ? &*found : nullptr;
}

class Unwrapper {
 public:
  explicit Unwrapper(std::vector<StoredTensor>& tensors) : tensors_(tensors) {}

  void run(Notices& notices) {
    if (tensors_.empty()) return;
    const Path folder = tensors_.front().bytes.file->path.parent_path();
    drop_where([this](const StoredTensor& tensor) { return is_replaced_copy(tensor) || is_stale_state(tensor); });
    rename_each(may_be_wrapped, &Unwrapper::remove_wrappers);
    // A value head may lie beside the model's prefix, or under it.
    drop_where(belongs_to_trainer);
    if (remove_outer_prefixes()) drop_where(belongs_to_trainer);
    rename_each(may_be_nested, &Unwrapper::flatten_language_model);
    require_whole_parameters(folder);

    if (!undone_.empty()) {
      notices.push_back({"wrappers-undone", fmt::format("removed what a trainer added to the tensors' names: {:.300}",
                                                        join({undone_.begin(), undone_.end()}))});
    }
    if (!dropped_.empty()) {
      const std::string others = dropped_.size() > 1 ? fmt::format(" and {} more", dropped_.size() - 1) : "";
      notices.push_back({"training-tensors-left-out",
                         fmt::format("left out {}{}, which only training uses", dropped_.front(), others)});
    }
  }

 private:
  template <typename Test>
  void drop_where(const Test& test) {
    NameParts names;
    for (const StoredTensor& tensor : tensors_) {
      if (test(tensor)) names.push_back(tensor.name);
    }
    if (names.empty() || names.size() == tensors_.size()) return;
    std::erase_if(tensors_, [&](const StoredTensor& tensor) { return std::ranges::binary_search(names, tensor.name); });
    dropped_.insert(dropped_.end(), names.begin(), names.end());
  }

  void rename_each(bool (*may_change)(std::string_view), void (Unwrapper::*change)(NameParts&)) {
    bool changed = false;
    for (StoredTensor& tensor : tensors_) {
      if (!may_change(tensor.name)) continue;
      NameParts parts = split(tensor.name, '.');
      const size_t count = parts.size();
      (this->*change)(parts);
      if (parts.size() == count) continue;
      tensor.name = join(parts, ".");
      changed = true;
    }
    if (changed) sort_again();
  }

  // PyTorch's files may hold one storage under a wrapper's name and under its own.
  void sort_again() {
    std::ranges::stable_sort(tensors_, {}, &StoredTensor::name);
    const auto repeats = std::ranges::unique(tensors_, [](const StoredTensor& one, const StoredTensor& other) {
      if (one.name != other.name) return false;
      if (one.bytes.file == other.bytes.file && one.bytes.offset == other.bytes.offset && one.shape == other.shape &&
          one.strides == other.strides) {
        return true;
      }
      throw InputError(other.bytes.file->path,
                       "{} is stored twice once a trainer's wrappers are taken off the names; save the model alone",
                       one.name);
    });
    tensors_.erase(repeats.begin(), repeats.end());
  }

  // For modules_to_save, PEFT trains a copy and keeps the original beside it.
  bool is_replaced_copy(const StoredTensor& tensor) const {
    const size_t at = tensor.name.find(".original_module.");
    return at != std::string::npos && first_from(tensors_, tensor.name.substr(0, at) + ".modules_to_save.") != nullptr;
  }

  // bitsandbytes' scales, beside a matrix that a merge has made whole again. Its codes are one row or column.
  bool is_stale_state(const StoredTensor& tensor) const {
    constexpr std::string_view kWeight = ".weight.";
    const size_t at = tensor.name.rfind(kWeight);
    if (at == std::string::npos) return false;
    const std::string_view rest = std::string_view(tensor.name).substr(at + kWeight.size());
    if (!rest.ends_with("absmax") && !rest.ends_with("quant_map") && !rest.starts_with("quant_state.")) return false;
    const std::string name = tensor.name.substr(0, at + kWeight.size() - 1);
    const StoredTensor* weights = first_from(tensors_, name);
    return weights->name == name && size_of(weights->dtype) > 1 && weights->shape.size() == 2 &&
           std::ranges::min(weights->shape) > 1;
  }

  void remove(NameParts& parts, size_t at, size_t count) {
    const auto first = parts.begin() + static_cast<ptrdiff_t>(at);
    const auto end = first + static_cast<ptrdiff_t>(count);
    undone_.insert(join({first, end}, "."));
    parts.erase(first, end);
  }

  // The last part is the parameter's own name.
  void remove_wrappers(NameParts& parts) {
    for (size_t at = 0; at + 1 < parts.size();) {
      const std::string& part = parts[at];
      // PEFT's examples cast the logits by putting the head in a Sequential.
      const bool is_in_sequence = part == "0" && at > 0 && parts[at - 1] == "lm_head";
      if (is_listed_part(part, kWrapperParts) || part == "base_layer" || part == "original_module" || is_in_sequence) {
        remove(parts, at, 1);
      } else if (part == "modules_to_save") {
        remove(parts, at, at + 2 < parts.size() ? 2 : 1);  // with the adapter's name
      } else {
        ++at;
      }
    }
    for (size_t at = 0; at + 2 < parts.size();) {
      if (parts[at] == "base_model") {
        remove(parts, at, parts[at + 1] == "model" ? 2 : 1);
      } else {
        ++at;
      }
    }
  }

  // A trainer's own class holds the model under any name: "policy.model.layers", or "model.model.layers".
  std::optional<std::string> outer_prefix() const {
    constexpr size_t kMaxDepth = 8;
    const NameParts parts = split(tensors_.front().name, '.');
    std::string prefix;
    for (size_t depth = 0; depth + 1 < parts.size() && depth < kMaxDepth; ++depth) {
      prefix += parts[depth] + ".";
      if (!tensors_.back().name.starts_with(prefix)) break;
      const auto holds = [&](std::string_view root) {
        return first_from(tensors_, fmt::format("{}{}.", prefix, root));
      };
      if (is_listed_part(parts[depth], kModelRoots)) {
        const bool is_outer = parts[depth] == "model" && (holds("model") || holds("transformer"));
        return is_outer ? std::optional(prefix) : std::nullopt;
      }
      if (std::ranges::any_of(kModelRoots, holds) || holds("embed_tokens")) return prefix;
    }
    return std::nullopt;
  }

  bool remove_outer_prefixes() {
    bool removed = false;
    while (const std::optional<std::string> prefix = outer_prefix()) {
      undone_.insert(fmt::format("{} before them all", prefix->substr(0, prefix->size() - 1)));
      for (StoredTensor& tensor : tensors_) tensor.name.erase(0, prefix->size());
      removed = true;
    }
    return removed;
  }

  void flatten_language_model(NameParts& parts) {
    for (size_t at = 0; at + 1 < parts.size();) {
      if (parts[at] == "language_model" &&
          (parts[at + 1] == parts[at] || is_listed_part(parts[at + 1], kTowerModules))) {
        undone_.insert("a further language_model");
        parts.erase(parts.begin() + static_cast<ptrdiff_t>(at));
      } else {
        ++at;
      }
    }
  }

  void require_whole_parameters(const Path& folder) const {
    for (const StoredTensor& tensor : tensors_) {
      if (!tensor.name.ends_with("flat_param")) continue;
      throw InputError(folder, "{} is FSDP's flattened share of several weights; save a full state dict", tensor.name);
    }
  }

  std::vector<StoredTensor>& tensors_;
  std::set<std::string> undone_;
  NameParts dropped_;
};

}  // namespace

std::string unwrapped_name(std::string_view name) {
  NameParts parts = split(name, '.');
  std::erase_if(parts, [](std::string_view part) { return is_listed_part(part, kWrapperParts); });
  return join(parts, ".");
}

void undo_wrappers(std::vector<StoredTensor>& tensors, Notices& notices) { Unwrapper(tensors).run(notices); }

}  // namespace togguf::families
