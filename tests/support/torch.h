#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/shape.h"

// The parts of what torch.save writes.
namespace togguf::test {

using NamedBytes = std::vector<std::pair<std::string, std::string>>;

std::string pickled_text(std::string_view text);
std::string pickled_call(std::string_view module, std::string_view name, std::string_view arguments);

struct TorchView {
  Shape shape;
  std::vector<uint64_t> strides;
  uint64_t offset = 0;
  std::string storage_key = "0";
  uint64_t storage_elements = 6;
  std::string storage_type = "torch\nFloatStorage";
  std::string function = "_rebuild_tensor_v2";
  std::string more_arguments;
};

std::string pickled_tensor(const TorchView& view);
std::string pickled_dict(const NamedBytes& items);
// A whole pickle of an OrderedDict, with its _metadata.
std::string pickled_state_dict(const NamedBytes& items);

std::string zip_bytes(const NamedBytes& members, bool zip64 = false);

}  // namespace togguf::test
