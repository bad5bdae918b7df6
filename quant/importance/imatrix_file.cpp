#include "quant/importance/imatrix_file.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <span>

#include "io/gguf/gguf.h"
#include "quant/importance/moments_layout.h"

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

using TensorsByName = std::map<std::string_view, const io::GgufTensor*>;

std::optional<StoredCorrelations> find_correlations(const io::File& file, const io::GgufFile& gguf,
                                                    const TensorsByName& tensors, const std::string& name) {
  const auto find = [&](std::string_view suffix) -> const io::GgufTensor* {
    const auto found = tensors.find(name + std::string(suffix));
    if (found == tensors.end()) return nullptr;
    if (found->second->type != TensorType::F16 || element_count(found->second->shape) == 0) {
      throw InputError(file.path(), "{} must be F16 and not empty", found->first);
    }
    return found->second;
  };
  const io::GgufTensor* pooled = find(kCorrelationsSuffix);
  if (pooled == nullptr) return std::nullopt;
  StoredCorrelations stored{.count = element_count(pooled->shape), .pooled_offset = gguf.bytes_of(*pooled).offset};
  if (const io::GgufTensor* own = find(kExpertCorrelationsSuffix)) {
    if (row_length(own->shape) != stored.count) {
      throw InputError(file.path(), "{} has shape {}, but needs rows of {}", own->name, to_string(own->shape),
                       stored.count);
    }
    stored.matrices = element_count(own->shape) / stored.count;
    stored.own_offset = gguf.bytes_of(*own).offset;
  }
  return stored;
}

void index_moments(const io::File& file, const io::GgufFile& gguf, const TensorsByName& tensors, ImatrixIndex& index) {
  const std::optional<double> version = gguf.metadata.number(kStatisticsVersionKey);
  if (!version) return;
  if (*version != kStatisticsVersion) {
    throw InputError(file.path(), "these statistics have version {}, and this togguf reads version {}", *version,
                     kStatisticsVersion);
  }
  std::map<std::string_view, size_t> by_name;
  bool has_any = false;
  for (size_t i = 0; i < index.entries.size(); ++i) {
    ImatrixEntry& entry = index.entries[i];
    by_name[entry.name] = i;
    entry.correlations = find_correlations(file, gguf, tensors, entry.name);
    if (entry.correlations) entry.same_input = i;
    has_any |= entry.correlations.has_value();
  }
  if (!has_any) return;

  const double span = gguf.metadata.number(kSpanKey).value_or(0);
  if (!(span > 0 && span <= kWidestSpan) || std::fmod(span, kSpanMultiple) != 0) {
    throw InputError(file.path(), "{} is {}, but must be a multiple of {} up to {}", kSpanKey, span, kSpanMultiple,
                     kWidestSpan);
  }
  index.span = static_cast<uint32_t>(span);

  const Value* shared = gguf.metadata.find(kSharedInputsKey);
  if (shared == nullptr) return;
  for (const std::string_view pair : shared->texts()) {
    const size_t equals = pair.find('=');
    const auto user = by_name.find(pair.substr(0, equals));
    const auto holder = equals == pair.npos ? by_name.end() : by_name.find(pair.substr(equals + 1));
    if (user == by_name.end() || holder == by_name.end()) {
      throw InputError(file.path(), "{} holds {}, which does not name two entries", kSharedInputsKey, pair);
    }
    if (index.entries[holder->second].correlations) index.entries[user->second].same_input = holder->second;
  }
}

ImatrixIndex read_gguf_imatrix_index(const io::File& file) {
  constexpr std::string_view kSums = ".in_sum2";
  constexpr std::string_view kCounts = ".counts";
  const io::GgufFile gguf = io::read_gguf(file.path());
  TensorsByName tensors;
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

  index_moments(file, gguf, tensors, index);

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
