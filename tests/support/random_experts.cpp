#include "tests/support/random_experts.h"

#include <bit>
#include <random>

#include "io/gguf/gguf.h"

namespace togguf::test {

Path write_random_experts(const Scratch& scratch) {
  Metadata metadata;
  metadata.set("general.architecture", "qwen2moe");
  metadata.set("qwen2moe.block_count", uint32_t{1});
  metadata.set("qwen2moe.expert_count", uint32_t{16});
  std::vector<io::GgufTensor> tensors = {
      {"token_embd.weight", {16, 256}},         {"output_norm.weight", {256}},
      {"blk.0.attn_q.weight", {8, 256}},        {"blk.0.attn_v.weight", {8, 256}},
      {"blk.0.ffn_gate_inp.weight", {16, 256}}, {"blk.0.ffn_up_exps.weight", {16, 8, 256}},
      {"blk.0.ffn_up_shexp.weight", {8, 256}},  {"blk.0.ffn_down_exps.weight", {16, 8, 96}},
  };
  std::mt19937 random(5);
  std::normal_distribution<float> normal(0, 0.05F);
  std::string data;
  for (io::GgufTensor& tensor : tensors) {
    tensor.type = TensorType::BF16;
    tensor.offset = data.size();
    for (uint64_t left = element_count(tensor.shape); left > 0; --left) {
      const auto bits = std::bit_cast<uint32_t>(normal(random));
      data += static_cast<char>(bits >> 16);
      data += static_cast<char>(bits >> 24);
    }
  }
  return scratch.write("random-experts.gguf", io::encode_gguf_header(metadata, tensors) + data);
}

}  // namespace togguf::test
