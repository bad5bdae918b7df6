#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "io/checkpoint/stored_tensor.h"
#include "tensor/view.h"

namespace togguf {

// The checkpoint's tensors as its unquantized twin would name and shape them: packed weights are joined with their
// scales under one name. `config` is the whole config.json. An unknown quantization scheme is refused by name.
// A tensor of integers that belongs to no scheme is kept, so that a family can drop it; require_weights() refuses it.
std::map<std::string, View, std::less<>> logical_tensors(const std::vector<io::StoredTensor>& stored,
                                                         const Json& config, const Json& modelopt = {});

// The name of the config's scheme, if no weight is quantized after all, as after a merge. It is then ignored.
std::optional<std::string> stale_quantization(const std::vector<io::StoredTensor>& stored, const Json& config);

// hf_quant_config.json, where older releases of ModelOpt alone describe their weights. Empty if there is none.
Json read_modelopt_config(const Path& folder);

// Refuses a view of something that cannot be decoded to real numbers.
void require_weights(const View& view);
// Refuses a view of anything but I32 or I64.
void require_integers(const View& view);

}  // namespace togguf
