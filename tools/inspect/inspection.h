#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/metadata.h"
#include "base/shape.h"

namespace togguf::tools {

struct InspectedTensor {
  std::string name;
  Shape shape;
  std::string_view type;
  uint64_t bytes = 0;
  std::string_view role;
};

// What the headers of a GGUF or a checkpoint say.
struct Inspection {
  Path path;
  std::string_view format;  // gguf, safetensors or pytorch
  std::vector<std::string> files;
  uint64_t file_bytes = 0;
  std::string architecture;  // general.architecture, or the one in config.json
  // For a checkpoint, the keys that convert would write, as far as it gets.
  Metadata metadata;
  std::vector<InspectedTensor> tensors;  // as stored

  struct Role {
    std::string_view name;
    uint64_t weights = 0;  // unpacked, and without scales
    uint64_t bytes = 0;    // with scales
    std::vector<std::string> types;
  };
  std::vector<Role> roles;  // those that occur

  Notices notices;
};

// `source` is a GGUF, any of its splits, a checkpoint's folder or an org/name.
Inspection inspect(const Path& source);

}  // namespace togguf::tools
