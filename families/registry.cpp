#include "families/registry.h"

#include <algorithm>

#include "base/text.h"

namespace togguf::families {
namespace {

template <typename Entry>
std::vector<Entry>& registered() {
  static std::vector<Entry> entries;
  return entries;
}

// The order in which files register is the linker's.
template <typename Entry, typename Key>
void enter_in_order(Entry entry, const Key& key) {
  std::vector<Entry>& entries = registered<Entry>();
  const auto place = std::ranges::upper_bound(entries, key(entry), {}, key);
  entries.insert(place, std::move(entry));
}

struct Unrunnable {
  std::string_view model_type;
  std::string_view reason;
};

constexpr Unrunnable kUnrunnable[] = {
    {"bitnet", "llama.cpp applies SiLU where this model squares a ReLU"},
    {"mllama", "llama.cpp cannot load it"},
    {"phimoe", "llama.cpp has RMS norms where this model has layer norms, and weighs its experts otherwise"},
};

const Family* family_listing(NameList Family::* list, std::string_view name, const Json& config) {
  const Family* general = nullptr;
  for (const Family& family : all_families()) {
    if (std::ranges::count(family.*list, name) == 0) continue;
    if (family.only_if == nullptr) {
      general = &family;
    } else if (family.only_if(config)) {
      return &family;
    }
  }
  return general;
}

// A trainer may save the name of the class that wraps the model, which leaves only the model type to go by.
bool is_wrapper_class(std::string_view name) {
  constexpr std::string_view kWrappers[] = {"AutoModelForCausalLMWithValueHead",
                                            "PeftModel",
                                            "PeftModelForCausalLM",
                                            "OptimizedModule",
                                            "DistributedDataParallel",
                                            "FullyShardedDataParallel",
                                            "DeepSpeedEngine"};
  return std::ranges::count(kWrappers, name) > 0;
}

const Family* family_of_class(std::string_view name, const Json& config) {
  // PyTorch's sharded training renames the class that it wraps.
  if (name.starts_with("FSDP")) name.remove_prefix(4);
  if (const Family* family = family_listing(&Family::classes, name, config)) return family;
  // The same network with a value head, or with no head.
  for (const std::string_view end : {"ForCausalLMWithValueHead", "TextModel", "Model"}) {
    if (!name.ends_with(end)) continue;
    for (const std::string_view head : {"ForCausalLM", "ForConditionalGeneration"}) {
      const std::string whole = std::string(name.substr(0, name.size() - end.size())).append(head);
      if (const Family* family = family_listing(&Family::classes, whole, config)) return family;
    }
  }
  return nullptr;
}

}  // namespace

std::string_view kind_name(FamilyKind kind) {
  constexpr std::string_view kNames[] = {"dense", "moe", "vision", "audio", "embedding"};
  return kNames[static_cast<size_t>(kind)];
}

void Registration::enter(Family family) {
  enter_in_order(std::move(family), [](const Family& each) { return std::pair(each.kind, lower_case(each.name)); });
}

void Registration::enter(Architecture architecture) {
  enter_in_order(std::move(architecture), [](const Architecture& each) { return each.name; });
}

const std::vector<Family>& all_families() { return registered<Family>(); }
const std::vector<Architecture>& all_architectures() { return registered<Architecture>(); }

const Architecture& architecture_named(std::string_view name) {
  static const Architecture unknown{};
  const auto found = std::ranges::find(all_architectures(), name, &Architecture::name);
  return found == all_architectures().end() ? unknown : *found;
}

const Architecture& architecture_of(const Metadata& metadata) { return architecture_named(metadata.architecture()); }

uint64_t count_or_zero(const Metadata& metadata, std::string_view key) {
  const double number = metadata.number(fmt::format("{}.{}", metadata.architecture(), key)).value_or(0);
  return number >= 0 && number <= UINT32_MAX ? static_cast<uint64_t>(number) : 0;
}

const Family& find_family(const Json& config) {
  constexpr std::string_view kAdvice = "`togguf families` lists what is supported";
  auto classes = config.get<std::vector<std::string>>("architectures", {});
  const auto model_type = config.get<std::string_view>("model_type", "");
  std::erase_if(classes, is_wrapper_class);
  for (const std::string& name : classes) {
    if (const Family* family = family_of_class(name, config)) return *family;
  }
  for (const auto& [type, reason] : kUnrunnable) {
    if (type != model_type) continue;
    throw InputError(config.file(), "the model_type \"{}\" is not supported, because {}; {}", type, reason, kAdvice);
  }
  // A class of another name may compute anything, whatever its model type.
  const Family* family = classes.empty() ? family_listing(&Family::model_types, model_type, config) : nullptr;
  if (family != nullptr) return *family;
  const std::string subject = classes.empty()
                                  ? fmt::format("has no architectures, and the model_type \"{}\"", model_type)
                                  : fmt::format("the architecture {} (model_type \"{}\")", classes[0], model_type);
  throw InputError(Code{"unknown-family"}, config.file(),
                   "{} is not supported; {}, but a GGUF of any architecture that llama.cpp has can be quantized",
                   subject, kAdvice);
}

}  // namespace togguf::families
