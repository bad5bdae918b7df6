#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/metadata.h"
#include "base/shape.h"
#include "base/tensor_type.h"
#include "io/os/file.h"

namespace togguf::io {

// With any other, llama.cpp's own tools write unreadable files.
inline constexpr uint64_t kGgufAlignment = 32;
inline constexpr std::string_view kGgufMagic = "GGUF";
// A string of spaces that gives the header room for later edits. It is no part of a model's metadata, so
// read_gguf leaves it out.
inline constexpr std::string_view kPaddingKey = "togguf.padding";
// Stands in the magic's place while an edit overwrites the header, so that nothing loads half of it.
inline constexpr std::string_view kEditingMagic = "EDIT";

inline constexpr uint64_t kMaxGgufHeaderBytes = uint64_t{256} << 20;
inline constexpr uint64_t kMaxGgufKeys = 10'000;
inline constexpr uint64_t kMaxGgufKeyBytes = 1024;
// The longest tensor name that ggml loads.
inline constexpr size_t kGgmlNameBytes = 63;

struct GgufTensor {
  std::string name;
  Shape shape;
  TensorType type = TensorType::F32;
  uint64_t offset = 0;  // from the start of the file's tensor data

  uint64_t bytes() const { return byte_size(type, element_count(shape)); }
};

// Refuses a name, shape or offset that ggml cannot load.
void require_loadable(const GgufTensor& tensor, uint64_t alignment);

// Everything before the tensor data, padded to the alignment. The tensors must be loadable.
std::string encode_gguf_header(const Metadata& metadata, std::span<const GgufTensor> tensors);
// The same without the padding or the refusals, for rewriting what another tool wrote.
std::string encode_gguf_fields(const Metadata& metadata, std::span<const GgufTensor> tensors);

// general.alignment, or the default.
uint64_t alignment_of(const Metadata& metadata);

struct GgufFile {
  std::shared_ptr<const SourceFile> file;
  Metadata metadata;
  std::vector<GgufTensor> tensors;
  uint64_t data_offset = 0;

  ByteRange bytes_of(const GgufTensor& tensor) const { return {file, data_offset + tensor.offset, tensor.bytes()}; }
};

// Whether `path` is a file that starts with either magic.
bool is_gguf(const Path& path);
// Reads and checks the header of one file.
GgufFile read_gguf(const Path& path);
// A whole model: the one file, or every split in order, given any of them. The first holds the metadata.
std::vector<GgufFile> read_gguf_splits(const Path& path);

// "model.gguf", 0, 3 gives "model-00001-of-00003.gguf".
Path split_path(const Path& whole, uint32_t index, uint32_t count);

}  // namespace togguf::io
