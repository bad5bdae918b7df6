#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "io/checkpoint/safetensors_writer.h"
#include "tools/synth/formats.h"
#include "tools/synth/noise.h"
#include "tools/synth/synth.h"

namespace togguf::tools {

// How a release stores its large matrices.
enum class Storage { bf16, fp8, int4, mxfp4, chosen_format };

struct BlueprintTensor {
  io::SafetensorsEntry entry;
  Noise noise = Noise::weights;
  std::vector<int32_t> exact;  // its values, if they are not noise
};

// A checkpoint to synthesize, as plain data.
struct Blueprint {
  uint32_t layers = 0;
  uint32_t experts = 0;
  uint32_t vocabulary = 0;
  Storage storage = Storage::bf16;
  const SynthFormat* format = nullptr;
  uint64_t shard_size = 5'000'000'000;

  std::vector<std::string> config;  // the members of config.json
  std::vector<BlueprintTensor> tensors;
  uint64_t weights = 0;
  uint32_t least_runnable_layers = 1;  // llama.cpp aborts on a model that lacks one of its kinds of attention

  // `value` is JSON once formatted.
  template <typename T>
  void set(std::string_view key, const T& value) {
    config.push_back(fmt::format("\"{}\": {}", key, value));
  }
  void set_text(std::string_view key, std::string_view text) { set(key, fmt::format("\"{}\"", text)); }

  void add(std::string name, Shape shape, Noise noise = Noise::weights);
  // A linear layer's "STEM.weight", with whatever scales `as` needs.
  void add_linear(const std::string& stem, uint64_t outputs, uint64_t inputs, Storage as = Storage::bf16);
  // All experts in one tensor, which BF16 holds as [expert, inputs, outputs].
  void add_fused_experts(const std::string& name, uint64_t outputs, uint64_t inputs);

  uint64_t bytes() const;
};

// Refuses an unknown shape, and sizes that make no model.
Blueprint draw_blueprint(const SynthOptions& options);

// A byte-level BPE tokenizer.json of `size` tokens, the last of which are kSynthSpecialTokens.
std::string synth_tokenizer_json(uint32_t size);
inline constexpr std::string_view kSynthSpecialTokens[] = {"<|endoftext|>", "<|im_start|>", "<|im_end|>"};
std::string synth_tokenizer_config();

}  // namespace togguf::tools
