#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "families/blocks/audio_tower.h"
#include "families/blocks/stored_values.h"
#include "families/models/gemma/gemma4.h"

namespace togguf::families {
namespace {

void require_gemma4_audio_settings(const AudioBuilder& tower) {
  constexpr std::pair<std::string_view, double> kOfEncoder[] = {
      {"conv_kernel_size", 5},        {"residual_weight", 0.5},       {"attention_chunk_size", 12},
      {"attention_context_left", 13}, {"attention_context_right", 0}, {"attention_logit_cap", 50},
      {"rms_norm_eps", 1e-6},         {"gradient_clipping", 1e10},    {"attention_invalid_logits_value", -1e9}};
  constexpr std::pair<std::string_view, double> kOfExtractor[] = {
      {"frame_length_ms", 20}, {"frame_length", 320},    {"hop_length_ms", 10}, {"hop_length", 160},
      {"fft_length", 512},     {"min_frequency", 0},     {"preemphasis", 0},    {"max_frequency", 8000},
      {"mel_floor", 1e-3},     {"input_scale_factor", 1}};
  for (const auto& [key, value] : kOfEncoder) tower.config().require_number(key, value);
  for (const auto& [key, value] : kOfExtractor) tower.extractor().require_number(key, value);
  tower.config().require_text("hidden_act", {"silu", "swish"});
  tower.extractor().require_flag("fft_overdrive", false);
  tower.extractor().require_unset("per_bin_mean");
  tower.extractor().require_unset("per_bin_stddev");
}

View gemma4_softplus(const View& view) {
  std::vector<float> values = read_stored_weights(view);
  for (float& value : values) value = std::max(value, 0.0F) + std::log1p(std::exp(-std::abs(value)));
  return View::constant(std::move(values));
}

// `suffix` tells a block's two networks apart in GGUF.
void add_gemma4_half_step(const Config& config, const ModuleBuilder& network, std::string_view suffix,
                          const AudioSizes& sizes) {
  const auto name = [suffix](std::string_view part) { return fmt::format("ffn_{}{}", part, suffix); };
  network.copy_weight(name("norm"), "pre_layer_norm", {sizes.hidden});
  add_clippable(config, network, name("up"), "ffw_layer_1", {sizes.feed_forward, sizes.hidden});
  add_clippable(config, network, name("down"), "ffw_layer_2", {sizes.hidden, sizes.feed_forward});
  network.copy_weight(name("post_norm"), "post_layer_norm", {sizes.hidden});
}

void add_gemma4_conformer(const Config& config, const ModuleBuilder& block, const AudioSizes& sizes) {
  const uint64_t hidden = sizes.hidden;
  add_gemma4_half_step(config, block.part("feed_forward1"), "", sizes);

  block.copy_weight("attn_pre_norm", "norm_pre_attn", {hidden});
  add_clippable(config, block, "attn_q", "self_attn.q_proj", {hidden, hidden});
  add_clippable(config, block, "attn_k", "self_attn.k_proj", {hidden, hidden});
  add_clippable(config, block, "attn_v", "self_attn.v_proj", {hidden, hidden});
  add_clippable(config, block, "attn_out", "self_attn.post", {hidden, hidden});
  block.copy_weight("attn_k_rel", "self_attn.relative_k_proj", {hidden, hidden});
  block.add("per_dim_scale.weight", gemma4_softplus(block.take("self_attn.per_dim_scale", {hidden / sizes.heads})));
  block.copy_weight("attn_post_norm", "norm_post_attn", {hidden});

  // llama.cpp's conv_norm comes first here, and its norm_conv is the source's conv_norm.
  block.copy_weight("conv_norm", "lconv1d.pre_layer_norm", {hidden});
  add_clippable(config, block, "conv_pw1", "lconv1d.linear_start", {2 * hidden, hidden});
  block.add("conv_dw.weight", block.take_depthwise("lconv1d.depthwise_conv1d", hidden, 5), TensorType::F32);
  block.copy_weight("norm_conv", "lconv1d.conv_norm", {hidden});
  add_clippable(config, block, "conv_pw2", "lconv1d.linear_end", {hidden, hidden});

  add_gemma4_half_step(config, block.part("feed_forward2"), "_1", sizes);
  block.copy_weight("ln2", "norm_out", {hidden});
}

}  // namespace

// Two convolutions that quarter the spectrogram's time and bins, conformer blocks, and two projections.
void gemma4_audio_tower(const TowerJob& job) {
  const AudioBuilder tower(job, "gemma4a", "audio_tower", R"({
      "hidden_size": 1024, "num_hidden_layers": 12, "num_attention_heads": 8, "subsampling_conv_channels": [128, 32],
      "use_clipped_linears": true, "output_proj_dims": 1536})");
  const Config& config = tower.config();
  require_gemma4_audio_settings(tower);
  const uint64_t hidden = config.count("hidden_size");
  const Config extractor(tower.extractor().json(), R"({"feature_size": 128})");
  const AudioSizes sizes = {.layers = config.count_up_to({"num_hidden_layers"}, kMaxLayers),
                            .hidden = hidden,
                            .heads = config.count("num_attention_heads"),
                            .feed_forward = 4 * hidden,
                            .mel_bins = extractor.count_up_to({"feature_size"}, kMaxMelBins)};
  tower.set_sizes(sizes, 1e-6F);

  const std::vector<Json> widths = config.at("subsampling_conv_channels").elements();
  if (widths.size() != 2) throw config.unsupported("subsampling_conv_channels", "has two such convolutions");
  uint64_t channels = 1;
  for (size_t i = 0; i < widths.size(); ++i) {
    const uint64_t inputs = std::exchange(channels, as_count(widths[i]));
    const std::string name = fmt::format("a.conv1d.{}", i);
    const std::string layer = fmt::format("subsample_conv_projection.layer{}", i);
    tower.add_convolution(name, layer + ".conv", {channels, inputs, 3, 3}, /*bias=*/false);
    tower.copy_weight(name + ".norm", layer + ".norm", {channels});
  }
  tower.copy_weight("a.input_projection", "subsample_conv_projection.input_proj_linear",
                    {hidden, channels * ((sizes.mel_bins + 3) / 4)});
  for (const ModuleBuilder& block : tower.numbered("a.blk", "layers", sizes.layers)) {
    add_gemma4_conformer(config, block, sizes);
  }
  const uint64_t output = config.count("output_proj_dims");
  tower.copy_weight_and_bias("a.pre_encode.out", "output_proj", {output, hidden});
  tower.sibling("embed_audio")
      .copy_weight("mm.a.input_projection", "embedding_projection", {tower.text_hidden, output});
}

}  // namespace togguf::families
