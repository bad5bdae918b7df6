#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "io/checkpoint/stored_tensor.h"

namespace togguf::io {

// The tensors of a file from torch.save. Several may share bytes.
std::vector<StoredTensor> read_pytorch(const Path& path);

// The second half of that: the tensors that `pickle` describes, given the archive's storages by key.
std::vector<StoredTensor> read_state_dict(std::string_view pickle, const std::map<std::string, ByteRange>& storages,
                                          const Path& path);

}  // namespace togguf::io
