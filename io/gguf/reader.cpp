#include <algorithm>
#include <bit>
#include <cstring>
#include <unordered_set>

#include "base/text.h"
#include "io/checkpoint/stored_tensor.h"
#include "io/gguf/gguf.h"
#include "io/store/failed_download.h"

namespace togguf::io {
namespace {

// Walks a header of unknown length through a small window.
class GgufCursor {
 public:
  explicit GgufCursor(const File& file) : file_(file), end_(std::min(file.size(), kMaxGgufHeaderBytes)) {}

  uint64_t position() const { return position_; }

  // What errors speak of from now on.
  void enter(std::string subject) { subject_ = std::move(subject); }
  InputError error(std::string_view problem) const { return {file_.path(), "{} {}", subject_, problem}; }

  void skip(uint64_t count, uint64_t item_bytes = 1) {
    uint64_t bytes = 0;
    if (__builtin_mul_overflow(count, item_bytes, &bytes) || bytes > end_ - position_) {
      throw error(end_ == kMaxGgufHeaderBytes ? "passes the header's limit of " + format_bytes(end_)
                                              : "runs past the end of the file, which is truncated or damaged");
    }
    position_ += bytes;
  }

  template <typename T>
  T number() {
    const uint64_t start = position_;
    skip(sizeof(T));
    if (position_ > window_start_ + window_.size()) move_window(start);
    T value;
    std::memcpy(&value, &window_[start - window_start_], sizeof value);
    return value;
  }

  std::string bytes_since(uint64_t start) const {
    const bool in_window = start >= window_start_ && position_ <= window_start_ + window_.size();
    return in_window ? window_.substr(start - window_start_, position_ - start)
                     : file_.read_at(start, position_ - start);
  }

  std::string name(uint64_t limit) {
    const auto size = number<uint64_t>();
    if (size == 0 || size > limit)
      throw error(fmt::format("has a name of {} bytes; the limits are 1 and {}", size, limit));
    skip(size);
    return bytes_since(position_ - size);
  }

 private:
  void move_window(uint64_t start) {
    window_start_ = start;
    window_.resize(std::min<uint64_t>(128 << 10, end_ - start));
    file_.read_at(start, std::as_writable_bytes(std::span(window_)));
  }

  const File& file_;
  uint64_t end_;
  uint64_t position_ = 0;
  uint64_t window_start_ = 0;
  std::string window_;
  std::string subject_ = "the header";
};

std::string magic_of(const File& file) { return file.read_at(0, std::min<uint64_t>(file.size(), kGgufMagic.size())); }

void read_gguf_version(const File& file, GgufCursor& cursor) {
  const std::string magic = magic_of(file);
  if (magic == kEditingMagic) {
    throw InputError(file.path(),
                     "is being edited, or an edit was interrupted; `togguf edit` on this file finishes it");
  }
  if (magic != kGgufMagic) {
    refuse_failed_download(file);
    throw InputError(file.path(), "is not a GGUF file: it does not start with the magic GGUF");
  }
  cursor.skip(magic.size());
  const auto version = cursor.number<uint32_t>();
  if (version == 2 << 24 || version == 3 << 24)
    throw InputError(file.path(), "is big-endian; use a little-endian GGUF");
  if (version != 2 && version != 3) throw InputError(file.path(), "is GGUF version {}; togguf reads 2 and 3", version);
}

Value read_gguf_value(GgufCursor& cursor) {
  auto type = cursor.number<ValueType>();
  std::optional<uint64_t> array_size;
  if (type == ValueType::array) {
    type = cursor.number<ValueType>();
    array_size = cursor.number<uint64_t>();
  }
  if (type == ValueType::array) throw cursor.error("is an array of arrays, which llama.cpp cannot load");
  if (type > ValueType::f64) throw cursor.error(fmt::format("has the unknown type {}", static_cast<uint32_t>(type)));

  const uint64_t start = cursor.position();
  const uint64_t count = array_size.value_or(1);
  if (type == ValueType::string) {
    for (uint64_t i = 0; i < count; ++i) cursor.skip(cursor.number<uint64_t>());
  } else {
    cursor.skip(count, item_size(type));
  }
  return {type, array_size, cursor.bytes_since(start)};
}

Metadata read_gguf_keys(GgufCursor& cursor, uint64_t count) {
  Metadata metadata;
  for (uint64_t i = 0; i < count; ++i) {
    cursor.enter(fmt::format("key number {}", i + 1));
    const std::string key = cursor.name(kMaxGgufKeyBytes);
    cursor.enter("the key " + key);
    if (metadata.has(key)) throw cursor.error("appears twice");
    Value value = read_gguf_value(cursor);
    if (key == "general.alignment") {
      const bool is_u32 = value.type() == ValueType::u32 && !value.is_array();
      if (!is_u32 || !std::has_single_bit(static_cast<uint32_t>(value.numbers().front()))) {
        throw cursor.error("should be a u32 and a power of two");
      }
    }
    metadata.set(key, std::move(value));
  }
  metadata.erase(kPaddingKey);
  return metadata;
}

GgufTensor read_gguf_tensor(GgufCursor& cursor) {
  GgufTensor tensor{.name = cursor.name(kMaxTensorNameBytes)};
  cursor.enter(tensor.name);
  const auto axes = cursor.number<uint32_t>();
  if (axes > kMaxTensorAxes) throw cursor.error(fmt::format("has {} axes; the limit is {}", axes, kMaxTensorAxes));
  tensor.shape.resize(axes);
  for (size_t axis = axes; axis-- > 0;) tensor.shape[axis] = cursor.number<uint64_t>();
  const auto id = cursor.number<uint32_t>();
  const std::optional<TensorType> type = tensor_type_from_id(id);
  if (!type)
    throw cursor.error(fmt::format("has tensor type {}, which belongs to another fork or version of ggml", id));
  tensor.type = *type;
  if (!checked_element_count(tensor.shape) || row_length(tensor.shape) % layout_of(*type).block_weights != 0) {
    throw cursor.error(fmt::format("cannot be {} with shape {}", name_of(*type), to_string(tensor.shape)));
  }
  tensor.offset = cursor.number<uint64_t>();
  return tensor;
}

void check_gguf_layout(const GgufFile& gguf) {
  const Path& path = gguf.file->path;
  const uint64_t alignment = alignment_of(gguf.metadata);
  const uint64_t data_size = gguf.file->size - std::min(gguf.file->size, gguf.data_offset);
  std::unordered_set<std::string_view> names;
  std::vector<const GgufTensor*> by_offset;
  for (const GgufTensor& tensor : gguf.tensors) {
    if (!names.insert(tensor.name).second) throw InputError(path, "{} appears twice", tensor.name);
    if (tensor.offset % alignment != 0) {
      throw InputError(path, "{} has offset {}, which is not aligned to {}", tensor.name, tensor.offset, alignment);
    }
    if (tensor.offset > data_size || tensor.bytes() > data_size - tensor.offset) {
      throw InputError(path,
                       "{} needs {} bytes at offset {}, but the data has only {}; the file is truncated or damaged",
                       tensor.name, tensor.bytes(), tensor.offset, data_size);
    }
    if (tensor.bytes() > 0) by_offset.push_back(&tensor);
  }
  std::ranges::sort(by_offset, {}, &GgufTensor::offset);
  for (size_t i = 1; i < by_offset.size(); ++i) {
    if (by_offset[i - 1]->offset + by_offset[i - 1]->bytes() > by_offset[i]->offset) {
      throw InputError(path, "{} and {} overlap", by_offset[i - 1]->name, by_offset[i]->name);
    }
  }
}

}  // namespace

bool is_gguf(const Path& path) {
  if (!is_file(path)) return false;
  const std::string magic = magic_of(File::open_to_read(path));
  return magic == kGgufMagic || magic == kEditingMagic;
}

GgufFile read_gguf(const Path& path) {
  const File file = File::open_to_read(path);
  GgufFile gguf{.file = SourceFile::describe(file)};
  GgufCursor cursor(file);
  read_gguf_version(file, cursor);
  const auto tensors = cursor.number<uint64_t>();
  const auto keys = cursor.number<uint64_t>();
  if (tensors > kMaxTensors || keys > kMaxGgufKeys) {
    throw InputError(path, "claims {} tensors and {} keys; the limits are {} and {}", tensors, keys, kMaxTensors,
                     kMaxGgufKeys);
  }
  gguf.metadata = read_gguf_keys(cursor, keys);
  for (uint64_t i = 0; i < tensors; ++i) {
    cursor.enter(fmt::format("tensor number {}", i + 1));
    gguf.tensors.push_back(read_gguf_tensor(cursor));
  }
  gguf.data_offset = round_up(cursor.position(), alignment_of(gguf.metadata));
  check_gguf_layout(gguf);
  return gguf;
}

}  // namespace togguf::io
