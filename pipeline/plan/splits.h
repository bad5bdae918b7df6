#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/gguf/gguf.h"

namespace togguf::pipeline {

// The same in every split of one model, on whichever node it was written.
inline constexpr std::string_view kPlanIdKey = "togguf.plan_id";

struct SplitOptions {
  std::optional<uint64_t> max_size;  // of a file, header included
  std::optional<uint64_t> max_tensors;
  bool metadata_only_first = false;
  std::vector<uint64_t> tensor_counts;  // of each file, in place of the limits

  bool any() const { return max_size || max_tensors || metadata_only_first || !tensor_counts.empty(); }
};

struct FileLayout {
  std::string header;
  std::vector<io::GgufTensor> tensors;
  uint64_t size = 0;
};

// Deals the tensors out, in order, to one file or to llama.cpp's splits, and sets their offsets.
std::vector<FileLayout> lay_out_files(Metadata metadata, const std::vector<io::GgufTensor>& tensors,
                                      const SplitOptions& options, std::string_view plan_id, Notices& notices);

// Refuses splits that come from different runs.
void require_one_plan(const std::vector<io::GgufFile>& splits);

// Removes the keys that describe a file rather than its model.
void erase_layout_keys(Metadata& metadata);

}  // namespace togguf::pipeline
