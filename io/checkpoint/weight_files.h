#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace togguf::io {

struct WeightFiles {
  std::vector<std::string> names;    // relative to the folder; none if it shows no sign of weights
  std::vector<std::string> missing;  // those of `names` that are not there, or still arriving
  bool is_pytorch = false;
};

// Which files hold a folder's weights. It opens none of them. docs/inputs.md gives the rules.
WeightFiles find_weight_files(const Path& folder, std::string_view stem);

// For a folder with a model.safetensors: whether an index beside it names other shards, all of which are there.
bool has_shards_passed_over(const Path& folder);

}  // namespace togguf::io
