#include "io/weights.h"

#include <algorithm>
#include <future>
#include <iterator>

#include "io/pytorch.h"
#include "io/safetensors.h"
#include "io/text.h"
#include "io/weight_files.h"

namespace togguf::io {
namespace {

// A few files are read ahead on threads: parsing takes a third of a second for the largest models, and on a network
// file system each read waits. The results, and so the first error, are taken in order.
std::vector<StoredTensor> read_headers(const Path& folder, const WeightFiles& files) {
  constexpr size_t kReadAhead = 4;
  const auto read = files.is_pytorch ? read_pytorch : read_safetensors;
  std::vector<std::future<std::vector<StoredTensor>>> headers;
  std::vector<StoredTensor> tensors;
  for (size_t taken = 0; taken < files.names.size(); ++taken) {
    while (headers.size() < std::min(taken + kReadAhead, files.names.size())) {
      headers.push_back(std::async(read, folder / files.names[headers.size()]));
    }
    std::ranges::move(headers[taken].get(), std::back_inserter(tensors));
    if (tensors.size() > kMaxTensors) throw InputError(folder, "has more tensors than the limit of {}", kMaxTensors);
  }
  return tensors;
}

}  // namespace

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

  std::vector<StoredTensor> tensors = read_headers(folder, files);
  std::ranges::sort(tensors, {}, &StoredTensor::name);
  const auto twice = std::ranges::adjacent_find(tensors, {}, &StoredTensor::name);
  if (twice != tensors.end()) {
    throw InputError(folder, "{} is stored twice, in {} and in {}", twice->name,
                     twice[0].bytes.file->path.filename().string(), twice[1].bytes.file->path.filename().string());
  }
  return tensors;
}

}  // namespace togguf::io
