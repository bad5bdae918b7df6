#include "io/checkpoint/weight_files.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "base/text.h"
#include "io/checkpoint/shard_index.h"
#include "io/os/file.h"
#include "io/store/excerpts.h"
#include "io/store/remote/remote.h"

namespace togguf::io {
namespace {

using FileNames = std::set<std::string>;

FileNames shards_in_index(const Path& index) {
  FileNames names;
  for (const std::string_view name : read_shard_index(index)) {
    const Path path(name);
    const bool leaves = path.is_absolute() || std::find(path.begin(), path.end(), "..") != path.end();
    if (leaves || name.empty() || name.find('\0') != std::string_view::npos) {
      throw InputError(index, "names '{}', which is not a path inside the checkpoint's folder", name);
    }
    names.insert(path.lexically_normal());
  }
  return names;
}

// Beside a single file, a broken index is a leftover.
FileNames shards_in_any_index(const Path& index) {
  try {
    return shards_in_index(index);
  } catch (const InputError&) {
    return {};
  }
}

std::optional<uint32_t> shard_number(std::string_view digits) {
  constexpr uint32_t kMaxShards = 99'999;
  const std::optional<uint64_t> number = parse_whole_number(digits);
  return number && *number <= kMaxShards ? std::optional<uint32_t>(*number) : std::nullopt;
}

// The files called PREFIX*SUFFIX, as one set for each "-of-N", filled up with the names that N implies.
std::vector<FileNames> shard_series(const FileNames& present, const std::string& prefix, std::string_view suffix) {
  std::map<std::string, FileNames> series;
  FileNames unnumbered;
  for (const std::string& name : present) {
    if (!name.starts_with(prefix) || !name.ends_with(suffix)) continue;
    const std::string middle = name.substr(prefix.size(), name.size() - prefix.size() - suffix.size());
    const size_t width = std::min(middle.find("-of-"), middle.size());
    const std::string tail = middle.substr(width);
    const auto number = shard_number(middle.substr(0, width));
    const auto count = tail.empty() ? std::nullopt : shard_number(tail.substr(4));
    if (!number || !count) {
      unnumbered.insert(name);
      continue;
    }
    FileNames& names = series[tail];
    // Some count from 0, which then sorts first.
    const uint32_t first = std::min<uint32_t>(*number, 1);
    if (names.empty()) {
      for (uint32_t i = 0; i < *count; ++i)
        names.insert(fmt::format("{}{:0{}}{}{}", prefix, first + i, width, tail, suffix));
    }
    names.insert(name);
  }
  std::vector<FileNames> sets;
  sets.reserve(series.size());
  for (auto& [tail, names] : series) sets.push_back(std::move(names));
  if (sets.empty() && !unnumbered.empty()) sets.push_back(std::move(unnumbered));
  return sets;
}

WeightFiles with_missing(const Path& folder, const FileNames& names) {
  WeightFiles files{.names = {names.begin(), names.end()}};
  if (is_remote(folder)) {
    std::vector<Path> paths;
    for (const std::string& name : names) paths.push_back(folder / name);
    prefetch_starts(paths);
    std::ranges::copy_if(names, std::back_inserter(files.missing),
                         [&](const std::string& name) { return !is_file(folder / name); });
    return files;
  }
  for (const std::string& name : names) {
    if (Excerpts::stand_in_size(folder / name)) continue;
    std::error_code error;
    // aria2 gives a file its full size at once, so only the control file beside it tells of the holes.
    const bool is_arriving = std::filesystem::exists(folder / (name + ".aria2"), error);
    if (is_arriving || (!std::filesystem::exists(folder / name, error) && !error)) files.missing.push_back(name);
  }
  return files;
}

bool any_present(const WeightFiles& files) { return files.missing.size() < files.names.size(); }

WeightFiles find_format(const Path& folder, const FileNames& present, const std::string& stem,
                        const std::string& suffix) {
  const std::string index = stem + suffix + ".index.json";
  if (present.contains(stem + suffix)) {
    // An index that names this file too is of the same save, and the other files hold more of the model.
    const FileNames named = present.contains(index) ? shards_in_any_index(folder / index) : FileNames();
    return with_missing(folder, named.contains(stem + suffix) ? named : FileNames{stem + suffix});
  }
  if (present.contains(index)) return with_missing(folder, shards_in_index(folder / index));

  std::vector<FileNames> series = shard_series(present, stem + "-", suffix);
  // As in "model.safetensors-00001-of-00002.safetensors", which Qwen publishes.
  if (series.empty()) series = shard_series(present, stem + suffix + "-", suffix);
  if (series.size() > 1) {
    throw InputError(folder, "has no {}, and shards of several saves ({} and {}); remove the stale ones", index,
                     *series[0].begin(), *series[1].begin());
  }
  return series.empty() ? WeightFiles() : with_missing(folder, series.front());
}

}  // namespace

WeightFiles find_weight_files(const Path& folder, std::string_view stem) {
  const FileNames present = names_in_folder(folder);
  WeightFiles safetensors = find_format(folder, present, std::string(stem), ".safetensors");
  if (any_present(safetensors)) return safetensors;
  // Downloading "*.json" and "*.bin" brings the safetensors index without any of its shards.
  WeightFiles pytorch = find_format(folder, present, stem == "model" ? "pytorch_model" : std::string(stem), ".bin");
  pytorch.is_pytorch = true;
  if (stem == "model" && !any_present(pytorch)) {
    // Mistral's own files, which many of its repositories hold beside transformers' or in their place.
    WeightFiles mistral = find_format(folder, present, "consolidated", ".safetensors");
    if (any_present(mistral) || (safetensors.names.empty() && pytorch.names.empty())) return mistral;
  }
  if (stem == "adapter_model" && !any_present(pytorch) && present.contains("adapters.safetensors")) {
    return with_missing(folder, {"adapters.safetensors"});  // MLX's
  }
  if (any_present(pytorch) || safetensors.names.empty()) return pytorch;
  return safetensors;
}

bool has_shards_passed_over(const Path& folder) {
  const Path index = folder / "model.safetensors.index.json";
  const FileNames named = is_present(index) ? shards_in_any_index(index) : FileNames();
  return !named.empty() && !named.contains("model.safetensors") && with_missing(folder, named).missing.empty();
}

}  // namespace togguf::io
