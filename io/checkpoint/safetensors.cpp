#include "io/checkpoint/safetensors.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/text.h"
#include "io/store/failed_download.h"

namespace togguf::io {
namespace {

// Turns the parser's events into tensors. With no document in between, memory follows the tensors, not the text.
// Depth 1 is inside the header, 2 inside a tensor's entry, and 3 inside one of its lists.
class SafetensorsEntries final : public nlohmann::json::json_sax_t {
 public:
  // `data` is all that follows the header.
  explicit SafetensorsEntries(ByteRange data) : data_(std::move(data)) {}

  std::vector<StoredTensor> take() { return std::move(tensors_); }

  bool key(std::string& text) override {
    if (depth_ == 1) {
      if (text.size() > kMaxTensorNameBytes) {
        throw InputError(path(), "a tensor's name has {} bytes; the limit is {}", text.size(), kMaxTensorNameBytes);
      }
      entry_ = {.name = text};
      field_ = text == "__metadata__" ? Field::ignored : Field::entry;
      in_metadata_ = field_ == Field::ignored;
    } else if (depth_ == 2 && !in_metadata_) {
      field_ = Field::ignored;
      if (text == "dtype") field_ = Field::dtype;
      if (text == "shape") field_ = Field::shape;
      if (text == "data_offsets") field_ = Field::offsets;
    }
    return true;
  }

  bool start_object(size_t /*size*/) override {
    if (depth_ >= 2) other_value();
    return descend();
  }

  bool end_object() override {
    if (--depth_ == 1 && !in_metadata_) add_tensor();
    return true;
  }

  bool start_array(size_t /*size*/) override {
    if (depth_ == 2 && list() != nullptr && !list()->has_value()) {
      list()->emplace();
    } else {
      other_value();
    }
    return descend();
  }

  bool end_array() override {
    --depth_;
    return true;
  }

  bool number_unsigned(uint64_t number) override {
    if (depth_ != 3 || list() == nullptr) return other_value();
    if ((*list())->size() == kMaxTensorAxes) {
      throw InputError(path(), "{} lists more numbers than the limit of {} axes", entry_.name, kMaxTensorAxes);
    }
    (*list())->push_back(number);
    return true;
  }

  bool string(std::string& text) override {
    if (field_ != Field::dtype) return other_value();
    entry_.is_fp4 = text == "F4";
    entry_.dtype = entry_.is_fp4 ? Dtype::U8 : dtype_from_name(text);
    if (!entry_.dtype) throw InputError(path(), "{} has the unknown dtype {:.40}", entry_.name, text);
    return true;
  }

  bool null() override { return other_value(); }
  bool boolean(bool /*value*/) override { return other_value(); }
  bool number_integer(int64_t /*number*/) override { return other_value(); }
  bool number_float(double /*number*/, const std::string& /*text*/) override { return other_value(); }
  bool binary(binary_t& /*bytes*/) override { return other_value(); }

  bool parse_error(size_t position, const std::string& /*token*/, const nlohmann::json::exception& /*error*/) override {
    throw InputError(path(), "the header is not valid JSON at byte {}; download this file again", position + 7);
  }

 private:
  enum class Field { entry, dtype, shape, offsets, ignored };
  using List = std::optional<std::vector<uint64_t>>;

  struct Entry {
    std::string name;
    std::optional<Dtype> dtype;
    List shape;
    List offsets;
    bool is_fp4 = false;
  };

  const Path& path() const { return data_.file->path; }

  List* list() { return field_ == Field::shape ? &entry_.shape : field_ == Field::offsets ? &entry_.offsets : nullptr; }

  InputError malformed() const {
    return {path(), "the entry of {} should hold a dtype, a shape and two data_offsets, in whole numbers from 0",
            entry_.name};
  }

  bool other_value() const {
    if (field_ != Field::ignored) throw malformed();
    return true;
  }

  bool descend() {
    if (++depth_ > kMaxJsonDepth)
      throw InputError(path(), "{} nests deeper than the limit of {}", entry_.name, kMaxJsonDepth);
    return true;
  }

  void add_tensor() {
    auto& [name, dtype, shape, offsets, is_fp4] = entry_;
    if (!dtype || !shape || !offsets || offsets->size() != 2) throw malformed();
    // F4's shape counts codes. Most checkpoints save the same pairs of codes as bytes.
    if (is_fp4) {
      if (shape->empty() || shape->back() % 2 != 0) {
        throw InputError(path(), "{} is F4 {}, whose rows are no whole number of bytes", name, to_string(*shape));
      }
      shape->back() /= 2;
    }
    const uint64_t begin = offsets->front();
    const uint64_t end = offsets->back();
    const std::optional<uint64_t> count = checked_element_count(*shape);
    if (!count || end < begin || end - begin != *count * size_of(*dtype)) {
      throw InputError(path(), "{} is {} {}, which does not match its data_offsets {}", name, name_of(*dtype),
                       to_string(*shape), to_string(*offsets));
    }
    if (end > data_.size) {
      throw InputError(path(), "{} ends at byte {} of the data, but the file has only {}; download it again", name, end,
                       data_.size);
    }
    if (tensors_.size() == kMaxTensors) throw InputError(path(), "has more tensors than the limit of {}", kMaxTensors);
    tensors_.push_back({std::move(name), *dtype, std::move(*shape), {}, data_.part(begin, end - begin)});
  }

  ByteRange data_;
  std::vector<StoredTensor> tensors_;
  Entry entry_;
  Field field_ = Field::entry;
  bool in_metadata_ = false;
  int depth_ = 0;
};

std::string read_safetensors_header(const File& file) {
  uint64_t size = 0;
  if (file.size() > sizeof size) file.read_at(0, std::as_writable_bytes(std::span(&size, 1)));
  if (size == 0 || file.read_at(sizeof size, 1).find_first_of("{ \t\r\n") != 0) {
    refuse_failed_download(file);
    throw InputError(file.path(), "is not a safetensors file: it does not start with a JSON header");
  }
  if (size > kMaxSafetensorsHeaderBytes) {
    refuse_failed_download(file);
    throw InputError(file.path(), "claims a header of {}; the limit is {}", format_bytes(size),
                     format_bytes(kMaxSafetensorsHeaderBytes));
  }
  if (size > file.size() - sizeof size) {
    throw InputError(file.path(), "the header ends at byte {}, but the file has only {}; download it again",
                     sizeof size + size, file.size());
  }
  return file.read_at(sizeof size, size);
}

}  // namespace

std::vector<StoredTensor> read_safetensors(const Path& path) {
  const File file = File::open_to_read(path);
  const auto source = SourceFile::describe(file);
  const std::string header = read_safetensors_header(file);
  uint64_t end = sizeof(uint64_t) + header.size();
  if (end > source->size) throw InputError(path, "is still being written");
  SafetensorsEntries entries({source, end, source->size - end});
  nlohmann::json::sax_parse(header, &entries);

  std::vector<StoredTensor> tensors = entries.take();
  std::ranges::sort(tensors, {}, [](const StoredTensor& tensor) { return tensor.bytes.offset; });
  const StoredTensor* previous = nullptr;
  for (const StoredTensor& tensor : tensors) {
    if (tensor.bytes.size == 0) continue;
    if (tensor.bytes.offset < end) throw InputError(path, "{} and {} overlap", previous->name, tensor.name);
    previous = &tensor;
    end = tensor.bytes.end();
  }
  // A download that was resumed at the wrong place has a sound header over shifted weights.
  if (end != source->size) {
    throw InputError(path, "has {} bytes, but its last tensor ends at {}; download it again", source->size, end);
  }
  return tensors;
}

}  // namespace togguf::io
