#include <unordered_set>

#include "base/text.h"
#include "io/gguf/gguf.h"
#include "io/gguf/split_name.h"
#include "io/store/remote/remote.h"

namespace togguf::io {
namespace {

std::string split_suffix(uint32_t index, uint32_t count) {
  return fmt::format("-{:05}-of-{:05}.gguf", index + 1, count);
}

uint32_t split_number(const GgufFile& gguf, std::string_view key, uint32_t largest) {
  const double number = gguf.metadata.number(key).value_or(-1);
  if (number >= 0 && number <= largest) return static_cast<uint32_t>(number);
  throw InputError(gguf.file->path, "is a split, so {} should be a number from 0 to {}", key, largest);
}

std::vector<Path> sibling_splits(const GgufFile& given) {
  const std::string path = given.file->path;
  const uint32_t count = split_number(given, "split.count", UINT16_MAX);
  const std::string suffix = split_suffix(split_number(given, "split.no", count - 1), count);
  if (!path.ends_with(suffix)) {
    throw InputError(path, "is one of {} splits, so its name must end in {} for the others to be found", count, suffix);
  }
  std::vector<Path> paths;
  std::vector<std::string> missing;
  paths.reserve(count);
  for (uint32_t index = 0; index < count; ++index) {
    paths.emplace_back(path.substr(0, path.size() - suffix.size()) + split_suffix(index, count));
  }
  prefetch_starts(paths);
  for (const Path& split : paths) {
    if (!is_file(split)) missing.push_back(split.filename());
  }
  if (!missing.empty()) throw InputError(path, "missing {} of {} splits: {}", missing.size(), count, join(missing));
  return paths;
}

}  // namespace

Path split_path(const Path& whole, uint32_t index, uint32_t count) {
  const Path prefix = whole.extension() == ".gguf" ? Path(whole).replace_extension() : whole;
  return prefix.string() + split_suffix(index, count);
}

std::optional<SplitName> parse_split_name(const Path& path) {
  const std::string& text = path.native();
  const size_t suffix_size = split_suffix(0, 1).size();
  if (text.size() < suffix_size) return std::nullopt;
  const size_t at = text.size() - suffix_size;
  const auto number = parse_number<uint32_t>(text.substr(at + 1, 5));
  const auto count = parse_number<uint32_t>(text.substr(at + 10, 5));
  if (!number || !count || *number == 0 || !text.ends_with(split_suffix(*number - 1, *count))) return std::nullopt;
  return SplitName{text.substr(0, at) + ".gguf", *number - 1, *count};
}

std::vector<GgufFile> read_gguf_splits(const Path& path) {
  std::vector<GgufFile> files;
  GgufFile given = read_gguf(path);
  // llama-gguf-split leaves a count of 0 in a file that it merged.
  if (given.metadata.number("split.count").value_or(0) <= 1) {
    files.push_back(std::move(given));
    return files;
  }

  const std::vector<Path> paths = sibling_splits(given);
  const uint32_t tensor_count = split_number(given, "split.tensors.count", INT32_MAX);
  const uint32_t given_index = split_number(given, "split.no", UINT16_MAX);
  files.resize(paths.size());
  files[given_index] = std::move(given);
  std::unordered_set<std::string_view> names;
  for (size_t index = 0; index < paths.size(); ++index) {
    if (index != given_index) files[index] = read_gguf(paths[index]);
    for (const auto& [key, expected] : {std::pair<const char*, size_t>{"split.no", index},
                                        {"split.count", paths.size()},
                                        {"split.tensors.count", tensor_count}}) {
      const uint32_t found = split_number(files[index], key, INT32_MAX);
      if (found != expected) {
        throw InputError(paths[index], "has {} {} where {} belongs; it is a split of another model", key, found,
                         expected);
      }
    }
    for (const GgufTensor& tensor : files[index].tensors) {
      if (!names.insert(tensor.name).second)
        throw InputError(paths[index], "{} is in an earlier split too", tensor.name);
    }
  }
  if (names.size() != tensor_count) {
    throw InputError(path, "split.tensors.count is {}, but the splits hold {} tensors", tensor_count, names.size());
  }
  return files;
}

}  // namespace togguf::io
