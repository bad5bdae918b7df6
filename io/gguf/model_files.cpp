#include "io/gguf/model_files.h"

#include <set>

#include "io/gguf/gguf.h"
#include "io/gguf/split_name.h"

namespace togguf::io {
namespace {

bool is_wanted_model(const Path& path, Projectors projectors) {
  try {
    const Metadata metadata = read_gguf(path).metadata;
    if (metadata.text("general.type") == "imatrix") return false;
    return projectors == Projectors::included || metadata.architecture() != "clip";
  } catch (const InputError&) {
    return true;
  }
}

}  // namespace

std::vector<Path> models_in_folder(const Path& folder, Projectors projectors) {
  std::set<Path> files;
  for (std::filesystem::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
    const bool is_hidden = entry->path().filename().native().starts_with('.');
    if (is_hidden || entry.depth() > 0) entry.disable_recursion_pending();
    if (!is_hidden && entry->path().extension() == ".gguf" && !entry->is_directory()) files.insert(*entry);
  }
  std::vector<Path> models;
  std::set<std::pair<Path, uint32_t>> split_models;
  for (const Path& file : files) {
    const std::optional<SplitName> split = parse_split_name(file);
    if (split && !split_models.emplace(split->whole, split->count).second) continue;
    if (is_wanted_model(file, projectors)) models.push_back(file);
  }
  if (models.empty()) throw InputError(folder, "is a folder without a GGUF model");
  return models;
}

}  // namespace togguf::io
