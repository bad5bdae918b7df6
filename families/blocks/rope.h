#pragma once

#include <string>

#include "families/blocks/decoder.h"

namespace togguf::families {

// One rotary embedding, from transformers 5's rope_parameters or 4's rope_scaling and rope_theta.
struct Rope {
  Config parameters;
  std::string type;  // "default", "linear", "yarn", ...
  float base;
  double fraction;  // of each head that turns: partial_rotary_factor
};

// The rotary embedding of the layers with full attention. The decoder's defaults must hold rope_theta.
Rope read_rope(const DecoderBuilder& decoder);
// That of the layers with a sliding window, where the config gives them their own.
std::optional<Rope> read_sliding_rope(const DecoderBuilder& decoder);

// For a config that gives the part that turns as a width, rotary_dim, and not as a fraction.
Rope with_rotary_dim(const DecoderBuilder& decoder, Rope rope);

// What llama.cpp's graph for the architecture can do. Whatever else the config asks for is refused.
struct RopeOptions {
  bool partial = false;              // turn only a part of each head
  bool frequency_factors = false;    // read rope_freqs, which Llama 3's scaling needs
  bool long_rope = false;            // read rope_factors_long and rope_factors_short
  bool yarn = true;                  // false where it would reach layers that the model leaves unscaled
  bool yarn_betas = false;           // read the ends of YaRN's ramp from the file
  bool yarn_log_multiplier = false;  // read mscale_all_dim from the file
  bool own_yarn_magnitude = false;   // the family writes the keys for YaRN's magnitude
  // A notice instead of a refusal, for families that were published with a ramp that llama.cpp only comes near.
  bool inexact_yarn = false;
};

// Writes the rope.* keys and the tensors of frequency factors, for heads as wide as the decoder's sizes say.
Rope add_rope(const DecoderBuilder& decoder, const RopeOptions& options = {});
void add_rope(const DecoderBuilder& decoder, const Rope& rope, const RopeOptions& options);

// For architectures whose sliding layers turn whole heads, unscaled, at a base of their own.
void add_sliding_rope(const DecoderBuilder& decoder, const Rope& sliding);
// The same where they may turn a part of each head.
void add_partial_sliding_rope(const DecoderBuilder& decoder, const Rope& sliding);

// How many of a head's dimensions turn.
uint32_t rotary_dimensions(const DecoderBuilder& decoder, const Rope& rope);

// As add_rope, and rope.dimension_sections from mrope_section or else `default_sections`.
Rope add_multimodal_rope(const DecoderBuilder& decoder, const RopeOptions& options,
                         std::vector<int32_t> default_sections);

}  // namespace togguf::families
