#include <cmath>
#include <vector>

#include "families/blocks/audio_tower.h"

namespace togguf::families {
namespace {

// The positions of the 13 tokens that each second becomes: sines, then cosines, of wavelengths up to 10000.
View qwen3_audio_positions(uint64_t width) {
  constexpr uint64_t kTokens = 13;
  const uint64_t half = width / 2;
  std::vector<float> table(kTokens * width);
  for (uint64_t i = 0; i < half; ++i) {
    const double frequency = std::pow(10000.0, -static_cast<double>(i) / static_cast<double>(half - 1));
    for (uint64_t token = 0; token < kTokens; ++token) {
      table[token * width + i] = static_cast<float>(std::sin(static_cast<double>(token) * frequency));
      table[token * width + half + i] = static_cast<float>(std::cos(static_cast<double>(token) * frequency));
    }
  }
  return View::constant(std::move(table)).reshape({kTokens, width});
}

}  // namespace

// The tower of Qwen3-Omni and Qwen3-ASR: three convolutions over each second, Whisper's blocks, and two layers.
void qwen3_audio_tower(const TowerJob& job) {
  constexpr std::string_view kThinkerDefaults = R"({
      "d_model": 1280, "encoder_ffn_dim": 5120, "encoder_layers": 32, "encoder_attention_heads": 20,
      "num_mel_bins": 128, "downsample_hidden_size": 480})";
  constexpr std::string_view kDefaults = R"({
      "d_model": 1024, "encoder_ffn_dim": 4096, "encoder_layers": 24, "encoder_attention_heads": 16,
      "num_mel_bins": 128, "downsample_hidden_size": 480})";
  const bool in_thinker = job.source.config().has("thinker_config");
  const AudioBuilder tower(job, "qwen3a", "audio_tower", in_thinker ? kThinkerDefaults : kDefaults);
  const Config& config = tower.config();
  config.require_number("n_window", 50);
  config.require_number("n_window_infer", 800);
  config.require_number("output_dim", static_cast<double>(tower.text_hidden));
  const AudioSizes sizes = add_whisper_blocks(tower, /*key_bias=*/true);
  if (sizes.hidden % 2 != 0 || sizes.hidden < 4) throw config.json().error("should have an even width of at least 4");

  const uint64_t channels = config.count("downsample_hidden_size");
  tower.add_convolution("a.conv2d.1", "conv2d1", {channels, 1, 3, 3}, /*bias=*/true);
  tower.add_convolution("a.conv2d.2", "conv2d2", {channels, channels, 3, 3}, /*bias=*/true);
  tower.add_convolution("a.conv2d.3", "conv2d3", {channels, channels, 3, 3}, /*bias=*/true);
  tower.copy_weight("a.conv_out", "conv_out", {sizes.hidden, channels * ((sizes.mel_bins + 7) / 8)});
  tower.add("a.position_embd.weight", qwen3_audio_positions(sizes.hidden));
  tower.copy_weight_and_bias("a.post_ln", "ln_post", {sizes.hidden});

  const ModuleBuilder projector = in_thinker ? tower.part("") : tower.sibling("multi_modal_projector");
  projector.copy_weight_and_bias("mm.a.mlp.1", in_thinker ? "proj1" : "linear_1", {sizes.hidden, sizes.hidden});
  const Checkpoint last = projector.under(in_thinker ? "proj2" : "linear_2");
  View weight = last.take("weight", {tower.text_hidden, sizes.hidden});
  View bias = last.take("bias", {tower.text_hidden});
  // llama.cpp wants each embedding followed by what it adds to deeper layers, as an image's is. Audio adds nothing.
  if (const uint64_t rows = tower.text_hidden * count_or_zero(job.language.metadata, "n_deepstack_layers"); rows > 0) {
    weight = View::concat({weight, View::filled({rows, sizes.hidden}, 0)});
    bias = View::concat({bias, View::filled({rows}, 0)});
  }
  tower.add("mm.a.mlp.2.weight", weight);
  tower.add("mm.a.mlp.2.bias", bias);
}

}  // namespace togguf::families
