#include "families/blocks/attention.h"
#include "families/blocks/audio_tower.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

// Qwen2, whose releases here leave most of their sizes to the defaults.
void qwen2_audio(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016, "num_hidden_layers": 32,
    "num_attention_heads": 32, "num_key_value_heads": 32, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
    "rope_theta": 10000, "sliding_window": 4096, "max_window_layers": 28})";
  const DecoderBuilder decoder(source, model, "qwen2", {.defaults = kDefaults});
  decoder.config().require_text("model_type", {"qwen2"});
  require_full_attention(decoder);
  require_square_attention(decoder);
  add_rope(decoder);
  add_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.qkv_bias = true});
    add_feed_forward(layer);
  }
}

// Whisper's encoder, the mean of each two frames, and one projection.
void qwen2_audio_tower(const TowerJob& job) {
  const AudioBuilder tower(job, "qwen2a", "audio_tower", R"({
      "d_model": 1280, "encoder_ffn_dim": 5120, "encoder_layers": 32, "encoder_attention_heads": 20,
      "num_mel_bins": 128})");
  const AudioSizes sizes = add_whisper(tower);
  tower.notice("runtime-differs",
               "llama.cpp fills a clip up to 30 seconds with silence, which the model then hears; the source model "
               "masks it");
  tower.sibling("multi_modal_projector").copy_weight_and_bias("mm.a.fc", "linear", {tower.text_hidden, sizes.hidden});
}

const Registration kQwen2Audio = {
    Family{.name = "Qwen2-Audio",
           .kind = FamilyKind::audio,
           .classes = {"Qwen2AudioForConditionalGeneration"},
           .model_types = {"qwen2_audio"},
           .architectures = {"qwen2"},
           .convert = qwen2_audio,
           .towers = Towers{.audio = qwen2_audio_tower, .audio_modules = {"multi_modal_projector"}}},
};

}  // namespace togguf::families
