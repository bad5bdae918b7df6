#include "io/checkpoint/weights.h"

#include <algorithm>
#include <future>
#include <iterator>
#include <map>
#include <set>

#include "base/text.h"
#include "io/checkpoint/pytorch.h"
#include "io/checkpoint/safetensors.h"
#include "io/checkpoint/weight_files.h"
#include "io/os/input_log.h"
#include "io/store/excerpts.h"
#include "io/store/remote/remote.h"

namespace togguf::io {
namespace {

// A few files are read ahead on threads: parsing takes a third of a second for the largest models, and on a network
// file system each read waits. The results, and so the first error, are taken in order.
std::vector<StoredTensor> read_headers(const Path& folder, const WeightFiles& files) {
  const size_t read_ahead = is_remote(folder) && !files.is_pytorch ? 24 : 4;
  const auto read = [&files, caller = RemoteCaller(), excerpts = Excerpts::in_use()](const Path& path) {
    const Excerpts::Use use(excerpts);
    const RemoteCaller::Stand stand(caller);
    return files.is_pytorch ? read_pytorch(path) : read_safetensors(path);
  };
  std::vector<std::future<std::vector<StoredTensor>>> headers;
  std::vector<std::vector<StoredTensor>> shards;
  size_t count = 0;
  for (size_t taken = 0; taken < files.names.size(); ++taken) {
    while (headers.size() < std::min(taken + read_ahead, files.names.size())) {
      headers.push_back(std::async(read, folder / files.names[headers.size()]));
    }
    const Path path = folder / files.names[taken];
    InputLog::note(path);
    if (const Path copy = is_remote(path) ? open_remote(path).copy : Path(); !copy.empty()) InputLog::note(copy);
    count += shards.emplace_back(headers[taken].get()).size();
    if (count > kMaxTensors) throw InputError(folder, "has more tensors than the limit of {}", kMaxTensors);
  }
  std::vector<StoredTensor> tensors;
  tensors.reserve(count);
  for (std::vector<StoredTensor>& shard : shards) {
    std::ranges::move(shard, std::back_inserter(tensors));
    shard = std::vector<StoredTensor>();
  }
  return tensors;
}

std::string other_weights_hint(const Path& folder) {
  if (is_present(folder / "zero_to_fp32.py")) return "; gather DeepSpeed's shares of them with its zero_to_fp32.py";
  if (is_present(folder / "pytorch_model_fsdp_0"))
    return "; gather FSDP's shares of them with accelerate merge-weights";
  std::set<std::string> others;
  for (const std::string& name : names_in_folder(folder)) {
    if (!name.starts_with('.') && name.find(".safetensors") != std::string::npos) others.insert(name);
  }
  return others.empty() ? "" : fmt::format("; if {} is whole and holds them, rename it", *others.begin());
}

// A tensor is large to move, so each moves once, to the place that its name was sorted to.
void sort_by_name(std::vector<StoredTensor>& tensors) {
  std::vector<std::pair<std::string_view, size_t>> order;
  order.reserve(tensors.size());
  for (const StoredTensor& tensor : tensors) order.emplace_back(tensor.name, order.size());
  std::ranges::stable_sort(order);
  std::vector<StoredTensor> sorted;
  sorted.reserve(tensors.size());
  for (const auto& place : order) sorted.push_back(std::move(tensors[place.second]));
  tensors = std::move(sorted);
}

}  // namespace

std::vector<StoredTensor> read_weights(const Path& folder, std::string_view stem) {
  const WeightFiles files = find_weight_files(folder, stem);
  if (files.names.empty()) {
    throw InputError(folder,
                     "has no weights: no {0}.safetensors, index of shards, {0}-*.safetensors or PyTorch .bin file{1}",
                     stem, other_weights_hint(folder));
  }
  if (!files.missing.empty()) {
    throw InputError(folder, "{} of {} weight files are missing or unfinished; download {}", files.missing.size(),
                     files.names.size(), join(files.missing));
  }

  std::vector<StoredTensor> tensors = read_headers(folder, files);
  sort_by_name(tensors);
  const auto twice = std::ranges::adjacent_find(tensors, {}, &StoredTensor::name);
  if (twice != tensors.end()) {
    throw InputError(folder, "{} is stored twice, in {} and in {}", twice->name,
                     twice[0].bytes.file->path.filename().string(), twice[1].bytes.file->path.filename().string());
  }
  return tensors;
}

}  // namespace togguf::io
