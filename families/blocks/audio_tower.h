#pragma once

#include <string_view>
#include <vector>

#include "families/blocks/tower.h"

namespace togguf::families {

bool has_audio_config(const Checkpoint& source);

struct AudioSizes {
  uint32_t layers = 0;
  uint64_t hidden = 0;
  uint64_t heads = 0;
  uint64_t feed_forward = 0;
  uint64_t mel_bins = 0;
};

// The most bins of a spectrogram that llama.cpp makes.
inline constexpr uint32_t kMaxMelBins = 256;

// An audio encoder and the layers that join it to the language model, on their way to an mmproj file that may hold a
// vision tower already. As a ModuleBuilder it takes from the tower's own prefix.
class AudioBuilder : public ModuleBuilder {
 public:
  // `module` is the tower's name, at the top of the checkpoint or under "model" or "thinker". `defaults` are
  // transformers' for audio_config, as a JSON object.
  AudioBuilder(const TowerJob& job, std::string_view projector_type, std::string_view module,
               std::string_view defaults);

  const Config& config() const { return config_; }
  // The feature extractor's settings, from wherever transformers 4 or 5 saved them. Empty if there are none.
  const Config& extractor() const { return extractor_; }
  // Another module of the checkpoint, found as the tower is.
  ModuleBuilder sibling(std::string_view module) const;

  // Writes "clip.audio.key".
  void set_count(std::string_view key, uint64_t count) const;
  // Writes the keys that llama.cpp demands of every audio tower.
  void set_sizes(const AudioSizes& sizes, float epsilon) const;
  // In F32, since ggml convolves with no other type but F16. A bias gets the axes that let it spread over the output.
  void add_convolution(std::string_view name, std::string_view source_name, const Shape& shape, bool bias) const;

  uint64_t text_hidden;

 private:
  Checkpoint whole_;
  Config config_;
  Config extractor_;
};

// The keys and blocks of a transformer like Whisper's, over Whisper's spectrogram.
AudioSizes add_whisper_blocks(const AudioBuilder& tower, bool key_bias);

// All of Whisper's encoder, which takes 30 seconds at a time.
AudioSizes add_whisper(const AudioBuilder& tower);

}  // namespace togguf::families
