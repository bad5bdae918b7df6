#include "families/blocks/audio_tower.h"

#include <optional>
#include <string>
#include <utility>

#include "io/store/json_file.h"

namespace togguf::families {
namespace {

Checkpoint audio_module(const Checkpoint& whole, std::string_view module) {
  return whole.under_any({module, fmt::format("model.{}", module), fmt::format("thinker.{}", module)});
}

Json audio_config_holder(const Checkpoint& source) {
  return source.config().find("thinker_config").value_or(source.config());
}

Json feature_extractor_in(const Path& folder) {
  const auto nested = io::load_json_if_present(folder / "processor_config.json").find("feature_extractor");
  return nested ? *nested : io::load_json_if_present(folder / "preprocessor_config.json");
}

}  // namespace

bool has_audio_config(const Checkpoint& source) { return audio_config_holder(source).find("audio_config").has_value(); }

AudioBuilder::AudioBuilder(const TowerJob& job, std::string_view projector_type, std::string_view module,
                           std::string_view defaults)
    : ModuleBuilder(audio_module(job.source, module), job.projector),
      text_hidden(count_or_zero(job.language.metadata, "embedding_length")),
      whole_(job.source),
      config_(audio_config_holder(job.source).at("audio_config"), defaults),
      extractor_(feature_extractor_in(job.source.folder())) {
  extractor_.require_number("sampling_rate", 16000);

  Metadata& metadata = model().metadata;
  metadata.set("general.architecture", "clip");
  metadata.set("general.type", "mmproj");
  metadata.set("clip.has_audio_encoder", true);
  metadata.set("clip.audio.projector_type", projector_type);
  // llama.cpp applies the common key to every tower in the file.
  if (const std::optional<std::string> vision{metadata.text("clip.projector_type")}) {
    metadata.set("clip.vision.projector_type", *vision);
    metadata.erase("clip.projector_type");
  } else {
    metadata.set("clip.projector_type", projector_type);
  }
  set_count("projection_dim", text_hidden);
}

ModuleBuilder AudioBuilder::sibling(std::string_view module) const { return {audio_module(whole_, module), model()}; }

void AudioBuilder::set_count(std::string_view key, uint64_t count) const {
  if (!std::in_range<int32_t>(count)) throw config_.json().error(fmt::format("implies a {} of {}", key, count));
  set(fmt::format("audio.{}", key), static_cast<uint32_t>(count));
}

void AudioBuilder::set_sizes(const AudioSizes& sizes, float epsilon) const {
  if (sizes.hidden % sizes.heads != 0) {
    throw config_.json().error("has a number of heads that does not divide its width");
  }
  extractor_.require_number("feature_size", static_cast<double>(sizes.mel_bins));
  set_count("block_count", sizes.layers);
  set_count("embedding_length", sizes.hidden);
  set_count("attention.head_count", sizes.heads);
  set_count("feed_forward_length", sizes.feed_forward);
  set_count("num_mel_bins", sizes.mel_bins);
  set("audio.attention.layer_norm_epsilon", epsilon);
}

void AudioBuilder::add_convolution(std::string_view name, std::string_view source_name, const Shape& shape,
                                   bool bias) const {
  const Checkpoint convolution = under(source_name);
  add(fmt::format("{}.weight", name), convolution.take("weight", shape), TensorType::F32);
  if (!bias) return;
  Shape spread(shape.size() - 1, 1);
  spread[0] = shape[0];
  add(fmt::format("{}.bias", name), convolution.take("bias", {shape[0]}).reshape(spread), TensorType::F32);
}

AudioSizes add_whisper_blocks(const AudioBuilder& tower, bool key_bias) {
  const Config& config = tower.config();
  const AudioSizes sizes = {.layers = config.count_up_to({"encoder_layers", "num_hidden_layers"}, kMaxLayers),
                            .hidden = config.count({"d_model", "hidden_size"}),
                            .heads = config.count({"encoder_attention_heads", "num_attention_heads"}),
                            .feed_forward = config.count({"encoder_ffn_dim", "intermediate_size"}),
                            .mel_bins = config.count_up_to({"num_mel_bins"}, kMaxMelBins)};
  config.require_text("activation_function", {"gelu"});
  tower.extractor().require_number("n_fft", 400);
  tower.extractor().require_number("hop_length", 160);
  // transformers reads no key for the epsilon.
  tower.set_sizes(sizes, 1e-5F);

  const Shape square = {sizes.hidden, sizes.hidden};
  for (const ModuleBuilder& block : tower.numbered("a.blk", "layers", sizes.layers)) {
    block.copy_weight_and_bias("ln1", "self_attn_layer_norm", {sizes.hidden});
    block.copy_weight_and_bias("attn_q", "self_attn.q_proj", square);
    block.copy_weight("attn_k", "self_attn.k_proj", square, key_bias);
    block.copy_weight_and_bias("attn_v", "self_attn.v_proj", square);
    block.copy_weight_and_bias("attn_out", "self_attn.out_proj", square);
    block.copy_weight_and_bias("ln2", "final_layer_norm", {sizes.hidden});
    block.copy_weight_and_bias("ffn_up", "fc1", {sizes.feed_forward, sizes.hidden});
    block.copy_weight_and_bias("ffn_down", "fc2", {sizes.hidden, sizes.feed_forward});
  }
  return sizes;
}

AudioSizes add_whisper(const AudioBuilder& tower) {
  constexpr uint32_t kPositions = 1500;
  tower.config().require_number("max_source_positions", kPositions);
  tower.extractor().require_number("chunk_length", 30);
  const AudioSizes sizes = add_whisper_blocks(tower, /*key_bias=*/false);
  tower.add_convolution("a.conv1d.1", "conv1", {sizes.hidden, sizes.mel_bins, 3}, /*bias=*/true);
  tower.add_convolution("a.conv1d.2", "conv2", {sizes.hidden, sizes.hidden, 3}, /*bias=*/true);
  tower.copy_weight("a.position_embd", "embed_positions", {kPositions, sizes.hidden});
  tower.copy_weight_and_bias("a.post_ln", "layer_norm", {sizes.hidden});
  return sizes;
}

}  // namespace togguf::families
