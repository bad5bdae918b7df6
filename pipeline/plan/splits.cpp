#include "pipeline/plan/splits.h"

#include <algorithm>

#include "base/text.h"

namespace togguf::pipeline {
namespace {

// Lets `togguf edit` put in a longer chat template without moving the tensors.
constexpr uint64_t kSpareHeaderBytes = 64 << 10;

void set_split_keys(Metadata& metadata, size_t index, size_t count, size_t tensors, std::string_view plan_id) {
  metadata.set("split.no", static_cast<uint16_t>(index));
  metadata.set("split.count", static_cast<uint16_t>(count));
  metadata.set("split.tensors.count", static_cast<int32_t>(tensors));
  metadata.set(kPlanIdKey, plan_id);
}

uint64_t padded_bytes(const io::GgufTensor& tensor) { return round_up(tensor.bytes(), io::kGgufAlignment); }

// A file's size as tensors join it.
struct FileSize {
  uint64_t header = 0;
  uint64_t data = 0;

  FileSize with(const io::GgufTensor& tensor) const {
    const uint64_t entry = io::encode_gguf_fields({}, {&tensor, 1}).size() - io::encode_gguf_fields({}, {}).size();
    return {header + entry, data + padded_bytes(tensor)};
  }
  uint64_t total() const { return round_up(header, io::kGgufAlignment) + data; }
};

std::vector<FileLayout> deal_by_count(const std::vector<io::GgufTensor>& tensors, const std::vector<uint64_t>& counts) {
  std::vector<FileLayout> files;
  auto next = tensors.begin();
  for (const uint64_t count : counts) {
    files.push_back({.tensors = {next, next + count}});
    next += count;
  }
  return files;
}

std::vector<FileLayout> deal_tensors(const Metadata& metadata, const std::vector<io::GgufTensor>& tensors,
                                     const SplitOptions& options, std::string_view plan_id) {
  if (!options.any()) return {{.tensors = tensors}};
  if (!options.tensor_counts.empty()) return deal_by_count(tensors, options.tensor_counts);
  Metadata split_keys;
  set_split_keys(split_keys, 0, 0, 0, plan_id);
  const FileSize later_file = {io::encode_gguf_fields(split_keys, {}).size()};
  FileSize size = {io::encode_gguf_fields(metadata, {}).size() + later_file.header};

  std::vector<FileLayout> files(1);
  for (const io::GgufTensor& tensor : tensors) {
    const bool is_first = files.size() == 1;
    const size_t held = files.back().tensors.size();
    const bool is_full = size.with(tensor).total() > options.max_size.value_or(UINT64_MAX) ||
                         held >= options.max_tensors.value_or(UINT64_MAX) || (is_first && options.metadata_only_first);
    if (is_full && (held > 0 || is_first)) {
      files.emplace_back();
      size = later_file;
    }
    files.back().tensors.push_back(tensor);
    size = size.with(tensor);
  }
  return files;
}

void report_oversized(const std::vector<FileLayout>& files, uint64_t max_size, Notices& notices) {
  const auto oversized = std::ranges::count_if(files, [&](const FileLayout& file) { return file.size > max_size; });
  if (oversized == 0) return;
  const FileLayout& largest = *std::ranges::max_element(files, {}, &FileLayout::size);
  notices.push_back({"oversized-splits", fmt::format("{} of {} splits exceed their size limit, because a tensor cannot "
                                                     "span files; the largest holds {} and has {}",
                                                     oversized, files.size(),
                                                     largest.tensors.empty() ? "the metadata" : largest.tensors[0].name,
                                                     format_bytes(largest.size))});
}

}  // namespace

std::vector<FileLayout> lay_out_files(Metadata metadata, const std::vector<io::GgufTensor>& tensors,
                                      const SplitOptions& options, std::string_view plan_id, Notices& notices) {
  const std::string spare(std::min(kSpareHeaderBytes, options.max_size.value_or(UINT64_MAX) / 16), ' ');
  metadata.set(io::kPaddingKey, spare);
  std::vector<FileLayout> files = deal_tensors(metadata, tensors, options, plan_id);
  if (files.size() > UINT16_MAX)
    throw Error("that makes {} splits, but the format allows {}", files.size(), UINT16_MAX);
  metadata.erase(io::kPaddingKey);

  for (size_t index = 0; index < files.size(); ++index) {
    FileLayout& file = files[index];
    Metadata keys = std::exchange(metadata, {});
    if (files.size() > 1) set_split_keys(keys, index, files.size(), tensors.size(), plan_id);
    if (index == 0) keys.set(io::kPaddingKey, spare);
    for (io::GgufTensor& tensor : file.tensors) {
      tensor.offset = file.size;
      file.size += padded_bytes(tensor);
    }
    file.header = io::encode_gguf_header(keys, file.tensors);
    file.size += file.header.size();
  }
  if (options.max_size) report_oversized(files, *options.max_size, notices);
  return files;
}

void require_one_plan(const std::vector<io::GgufFile>& splits) {
  // Merged and split again by llama-gguf-split, a model keeps its id in the first file alone.
  const auto has_id = [](const io::GgufFile& split) { return split.metadata.has(kPlanIdKey); };
  if (std::none_of(splits.begin() + 1, splits.end(), has_id)) return;
  for (const io::GgufFile& split : splits) {
    if (split.metadata.text(kPlanIdKey) == splits[0].metadata.text(kPlanIdKey)) continue;
    throw InputError(split.file->path, "comes from another run than {} ({} differs); convert them again together",
                     splits[0].file->path.string(), kPlanIdKey);
  }
}

void erase_layout_keys(Metadata& metadata) {
  for (const char* key : {"split.no", "split.count", "split.tensors.count", "general.alignment"}) metadata.erase(key);
  metadata.erase(kPlanIdKey);
}

}  // namespace togguf::pipeline
