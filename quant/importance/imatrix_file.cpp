#include "quant/importance/imatrix_file.h"

#include <algorithm>
#include <limits>
#include <map>
#include <span>

#include "io/gguf/gguf.h"

namespace togguf::quant {
namespace {

constexpr uint64_t kMostImatrixEntries = 1 << 20;
constexpr uint64_t kLongestImatrixText = 4096;

class LegacyImatrixCursor {
 public:
  explicit LegacyImatrixCursor(const io::File& file) : file_(file), size_(file.size()) {}

  bool at_end() const { return position_ == size_; }

  // Returns where the bytes start.
  uint64_t skip(uint64_t bytes) {
    if (bytes > size_ - position_) {
      throw InputError(file_.path(),
                       "the importance matrix needs at least {} bytes, but the file has only {}; "
                       "download it again",
                       position_ + bytes, size_);
    }
    position_ += bytes;
    return position_ - bytes;
  }

  uint32_t count(std::string_view what, uint64_t least, uint64_t most = std::numeric_limits<int32_t>::max()) {
    uint32_t value = 0;
    file_.read_at(skip(sizeof value), std::as_writable_bytes(std::span(&value, 1)));
    if (value < least || value > most) {
      throw InputError(file_.path(), "not an importance matrix in GGUF or legacy form: {} would be {}", what, value);
    }
    return value;
  }

  std::string text(std::string_view what, uint64_t least) {
    const uint32_t length = count(what, least, kLongestImatrixText);
    return file_.read_at(skip(length), length);
  }

 private:
  const io::File& file_;
  uint64_t size_;
  uint64_t position_ = 0;
};

ImatrixIndex read_gguf_imatrix_index(const io::File& file) {
  constexpr std::string_view kSums = ".in_sum2";
  constexpr std::string_view kCounts = ".counts";
  const io::GgufFile gguf = io::read_gguf(file.path());
  std::map<std::string_view, const io::GgufTensor*> tensors;
  for (const io::GgufTensor& tensor : gguf.tensors) tensors[tensor.name] = &tensor;

  ImatrixIndex index;
  for (const io::GgufTensor& sums : gguf.tensors) {
    if (!sums.name.ends_with(kSums)) continue;
    const std::string name = sums.name.substr(0, sums.name.size() - kSums.size());
    const auto found = tensors.find(name + std::string(kCounts));
    if (found == tensors.end()) throw InputError(file.path(), "{} has sums but no counts", name);
    const io::GgufTensor& counts = *found->second;
    const uint64_t size = element_count(sums.shape);
    if (sums.type != TensorType::F32 || counts.type != TensorType::F32 || size == 0 ||
        element_count(counts.shape) != size / row_length(sums.shape)) {
      throw InputError(file.path(), "{} has {} sums {} and {} counts {}, but needs F32 with a count for each row", name,
                       name_of(sums.type), to_string(sums.shape), name_of(counts.type), to_string(counts.shape));
    }
    ImatrixEntry entry{name, gguf.bytes_of(sums).offset, size, std::vector<float>(element_count(counts.shape))};
    file.read_at(gguf.bytes_of(counts).offset, std::as_writable_bytes(std::span(entry.counts)));
    index.entries.push_back(std::move(entry));
  }
  if (index.entries.empty()) {
    throw InputError(file.path(), "this GGUF file is no importance matrix: it has no *{} tensors", kSums);
  }

  const Value* datasets = gguf.metadata.find("imatrix.datasets");
  if (datasets != nullptr && !datasets->texts().empty()) index.dataset = datasets->texts().front();
  const double chunks = gguf.metadata.number("imatrix.chunk_count").value_or(0);
  if (chunks > 0 && chunks <= std::numeric_limits<uint32_t>::max()) index.chunks = static_cast<uint32_t>(chunks);
  return index;
}

}  // namespace

ImatrixIndex read_legacy_imatrix_index(const io::File& file) {
  LegacyImatrixCursor cursor(file);
  ImatrixIndex index;
  index.legacy = true;
  for (uint32_t left = cursor.count("the number of entries", 1, kMostImatrixEntries); left > 0; --left) {
    ImatrixEntry entry;
    entry.name = cursor.text("the length of a name", 1);
    // An entry that states no calls holds means.
    entry.counts = {static_cast<float>(std::max(1U, cursor.count("a number of calls", 0)))};
    entry.size = cursor.count("a number of values", 1);
    entry.offset = cursor.skip(entry.size * sizeof(float));
    index.entries.push_back(std::move(entry));
  }
  if (!cursor.at_end()) index.chunks = cursor.count("the number of chunks", 0);
  if (!cursor.at_end()) index.dataset = cursor.text("the length of the dataset's name", 0);
  return index;
}

ImatrixIndex read_imatrix_index(const io::File& file) {
  return io::is_gguf(file.path()) ? read_gguf_imatrix_index(file) : read_legacy_imatrix_index(file);
}

}  // namespace togguf::quant
