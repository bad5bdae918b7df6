#include "families/lora/adapter_files.h"

#include "families/saved/mlx_adapter.h"
#include "families/saved/wrappers.h"
#include "io/checkpoint/weight_files.h"
#include "io/checkpoint/weights.h"
#include "io/os/file.h"
#include "io/store/hub_cache.h"
#include "io/store/json_file.h"
#include "tensor/schemes/prequantized.h"

namespace togguf::families {

bool holds_adapter(const Path& folder) { return io::is_present(folder / kAdapterConfig); }

// Some trainers copy the base's config.json into the adapter's folder.
bool holds_only_adapter(const Path& folder) {
  return holds_adapter(folder) &&
         (!io::is_present(folder / "config.json") || io::find_weight_files(folder, "model").names.empty());
}

AdapterFiles read_adapter_files(const Path& folder) {
  AdapterFiles files = {.folder = folder, .config = io::load_json(folder / kAdapterConfig)};
  for (auto& [name, view] : logical_tensors(io::read_weights(folder, "adapter_model"), Json())) {
    if (!files.tensors.emplace(unwrapped_name(name), std::move(view)).second) {
      throw InputError(folder, "holds {} twice, under two wrappers", unwrapped_name(name));
    }
  }
  translate_mlx_adapter(files.config, files.tensors);
  return files;
}

std::optional<std::string> stated_base(const Path& folder) {
  const Json config = io::load_json(folder / kAdapterConfig);
  const std::optional<Json> name = config.find({"base_model_name_or_path", "model"});
  if (!name || !name->is_string() || name->as<std::string_view>().empty()) return std::nullopt;
  return name->as<std::string>();
}

Path find_base(const Path& folder) {
  const Code code{"needs-base"};
  const std::optional<std::string> name = stated_base(folder);
  if (!name) throw InputError(code, folder, "is a LoRA adapter that does not name its base");
  // Only a URL that the user wrote is followed.
  if (io::is_remote(*name)) throw InputError(code, folder, "is a LoRA adapter of {}", *name);
  const auto revision = io::load_json(folder / kAdapterConfig).get<std::string>("revision", "");
  try {
    return io::locate_source(revision.empty() || io::is_present(*name) ? *name : *name + "@" + revision);
  } catch (const Error& error) {
    throw InputError(code, folder, "is a LoRA adapter, and its base is not at hand ({})", error.what());
  }
}

}  // namespace togguf::families
