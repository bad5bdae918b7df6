#include "io/weights.h"

#include <algorithm>
#include <iterator>

#include "io/pytorch.h"
#include "io/safetensors.h"
#include "io/text.h"
#include "io/weight_files.h"

namespace togguf::io {

std::vector<StoredTensor> read_weights(const Path& folder, std::string_view stem) {
  const WeightFiles files = find_weight_files(folder, stem);
  if (files.names.empty()) {
    throw InputError(
        folder, "has no weights: no {0}.safetensors, index of shards, {0}-*.safetensors or PyTorch .bin file", stem);
  }
  if (!files.missing.empty()) {
    throw InputError(folder, "missing {} of {} weight files; download {}", files.missing.size(), files.names.size(),
                     join(files.missing));
  }

  std::vector<StoredTensor> tensors;
  for (const std::string& name : files.names) {
    std::ranges::move((files.is_pytorch ? read_pytorch : read_safetensors)(folder / name), std::back_inserter(tensors));
    if (tensors.size() > kMaxTensors) throw InputError(folder, "has more tensors than the limit of {}", kMaxTensors);
  }
  std::ranges::sort(tensors, {}, &StoredTensor::name);
  const auto twice = std::ranges::adjacent_find(tensors, {}, &StoredTensor::name);
  if (twice != tensors.end()) {
    throw InputError(folder, "{} is stored twice, in {} and in {}", twice->name,
                     twice[0].bytes.file->path.filename().string(), twice[1].bytes.file->path.filename().string());
  }
  return tensors;
}

}  // namespace togguf::io
