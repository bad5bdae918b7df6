#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "families/checkpoint.h"

namespace togguf::families {

inline constexpr std::string_view kAdapterConfig = "adapter_config.json";

// Whether an adapter was saved here. The folder may hold a whole model too.
bool holds_adapter(const Path& folder);
// The same, where it does not.
bool holds_only_adapter(const Path& folder);

// An adapter under PEFT's keys and names.
struct AdapterFiles {
  Path folder;
  Json config;
  Checkpoint::Tensors tensors;
};

AdapterFiles read_adapter_files(const Path& folder);

// The name or path by which the adapter's config knows the model that it was trained on.
std::optional<std::string> stated_base(const Path& folder);
// Where that model is, as a folder or in the Hugging Face cache. Nothing is downloaded.
Path find_base(const Path& folder);

}  // namespace togguf::families
