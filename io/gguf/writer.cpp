#include "io/gguf/gguf.h"

namespace togguf::io {
namespace {

template <typename T>
void append_field(std::string& header, T field) {
  header.append(reinterpret_cast<const char*>(&field), sizeof field);
}

void append_sized_text(std::string& header, std::string_view text) {
  append_field<uint64_t>(header, text.size());
  header.append(text);
}

}  // namespace

void require_loadable(const GgufTensor& tensor, uint64_t alignment) {
  constexpr size_t kGgmlAxes = 4;
  if (tensor.name.empty() || tensor.name.size() > kGgmlNameBytes) {
    throw Error("the tensor name '{}' has {} bytes, but ggml takes 1 to {}", tensor.name, tensor.name.size(),
                kGgmlNameBytes);
  }
  if (tensor.shape.size() > kGgmlAxes) {
    throw Error("{} has shape {}, but ggml takes at most {} axes", tensor.name, to_string(tensor.shape), kGgmlAxes);
  }
  const TypeLayout& layout = layout_of(tensor.type);
  if (row_length(tensor.shape) % layout.block_weights != 0) {
    throw Error("{} has rows of {} weights, but {} needs a multiple of {}", tensor.name, row_length(tensor.shape),
                layout.name, layout.block_weights);
  }
  if (tensor.offset % alignment != 0) {
    throw Error("{} starts at {}, which is no multiple of general.alignment ({})", tensor.name, tensor.offset,
                alignment);
  }
}

uint64_t alignment_of(const Metadata& metadata) {
  return static_cast<uint64_t>(metadata.number("general.alignment").value_or(kGgufAlignment));
}

std::string encode_gguf_fields(const Metadata& metadata, std::span<const GgufTensor> tensors) {
  // Room for all of it at once, since a vocabulary runs to megabytes.
  size_t room = 128 * (1 + tensors.size());
  for (const auto& [key, value] : metadata.entries()) room += key.size() + value.encoded_items().size() + 24;
  std::string header(kGgufMagic);
  header.reserve(room);

  append_field<uint32_t>(header, 3);
  append_field<uint64_t>(header, tensors.size());
  append_field<uint64_t>(header, metadata.entries().size());
  for (const auto& [key, value] : metadata.entries()) {
    append_sized_text(header, key);
    if (value.is_array()) append_field(header, ValueType::array);
    append_field(header, value.type());
    if (value.is_array()) append_field(header, value.size());
    header.append(value.encoded_items());
  }
  for (const GgufTensor& tensor : tensors) {
    append_sized_text(header, tensor.name);
    append_field<uint32_t>(header, tensor.shape.size());
    for (auto size = tensor.shape.rbegin(); size != tensor.shape.rend(); ++size) append_field(header, *size);
    append_field(header, tensor.type);
    append_field(header, tensor.offset);
  }
  if (metadata.entries().size() > kMaxGgufKeys || header.size() > kMaxGgufHeaderBytes) {
    throw Error("the header would have {} keys and {} bytes; the limits are {} and {}", metadata.entries().size(),
                header.size(), kMaxGgufKeys, kMaxGgufHeaderBytes);
  }
  return header;
}

std::string encode_gguf_header(const Metadata& metadata, std::span<const GgufTensor> tensors) {
  const uint64_t alignment = alignment_of(metadata);
  for (const GgufTensor& tensor : tensors) require_loadable(tensor, alignment);
  std::string header = encode_gguf_fields(metadata, tensors);
  header.resize(round_up(header.size(), alignment));
  return header;
}

}  // namespace togguf::io
