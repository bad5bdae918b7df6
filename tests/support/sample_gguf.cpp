#include "tests/support/sample_gguf.h"

#include <fstream>
#include <random>

namespace togguf::test {

void write_sample_gguf(const Path& path, uint32_t layers, uint64_t vocabulary, uint32_t seed) {
  Metadata metadata;
  metadata.set("general.architecture", "llama");
  metadata.set("llama.block_count", layers);
  std::vector<io::GgufTensor> tensors = {{"token_embd.weight", {vocabulary, 256}}};
  for (uint32_t layer = 0; layer < layers; ++layer) {
    tensors.push_back({fmt::format("blk.{}.attn_norm.weight", layer), {250}});
    tensors.push_back({fmt::format("blk.{}.ffn_down_exps.weight", layer), {3, 11, 256}});
  }
  std::mt19937 random(seed);
  std::string data;
  for (io::GgufTensor& tensor : tensors) {
    tensor.type = TensorType::BF16;
    tensor.offset = data.size();
    for (uint64_t i = 0, count = element_count(tensor.shape); i < count; ++i) {
      const uint32_t bits = 0x3C00 | (random() & 0x81FF);  // either sign, from 2^-7 to 2^-3
      data += static_cast<char>(bits);
      data += static_cast<char>(bits >> 8);
    }
    data.resize(round_up(data.size(), io::kGgufAlignment));
  }
  std::ofstream(path, std::ios::binary) << io::encode_gguf_header(metadata, tensors) << data;
}

std::set<std::string> names_in(const Path& folder) {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) names.insert(entry.path().filename());
  return names;
}

}  // namespace togguf::test
