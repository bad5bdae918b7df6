#include "io/gguf/gguf.h"
#include "tests/fuzz/target.h"

namespace togguf::fuzz {

// What the reader accepts lies inside the file, and is written back as it was.
void parse(std::string_view bytes) {
  const io::GgufFile gguf = io::read_gguf_splits(as_file(bytes)).front();
  for (const io::GgufTensor& tensor : gguf.tensors) {
    require(tensor.bytes() == 0 || (tensor.offset < bytes.size() && gguf.bytes_of(tensor).end() <= bytes.size()));
  }
  for (const auto& [key, value] : gguf.metadata.entries())
    require(value.numbers().size() + value.texts().size() == value.size());
  if (bytes.find(io::kPaddingKey) != std::string_view::npos) return;
  constexpr size_t kMagicAndVersion = 8;
  require(bytes.substr(kMagicAndVersion)
              .starts_with(io::encode_gguf_fields(gguf.metadata, gguf.tensors).substr(kMagicAndVersion)));
}

std::vector<std::string> seeds() {
  Metadata metadata;
  metadata.set("general.alignment", uint32_t{32});
  metadata.set("split.count", uint16_t{1});
  metadata.set("split.no", uint16_t{0});
  metadata.set("tokens", std::vector<std::string>{"a", ""});
  metadata.set("scores", std::vector<float>{1, 2});
  const std::vector<io::GgufTensor> tensors = {{"a", {1, 32}, TensorType::Q8_0}, {"b", {2}, TensorType::F32, 64}};
  return {io::encode_gguf_header(metadata, {}), io::encode_gguf_header({}, tensors) + std::string(72, 'w')};
}

}  // namespace togguf::fuzz
