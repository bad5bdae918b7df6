#pragma once

#include <vector>

#include "families/blocks/decoder.h"

namespace togguf::families {

// transformers' defaults for the language model of a checkpoint, which differ a little for Gemma 4 Unified.
std::string_view gemma4_defaults(const Checkpoint& source);

struct Gemma4Attention {
  std::vector<bool> sliding;
  Sizes full;  // of the other layers
};

// Writes which layers slide, and the heads of both kinds. `period` holds for a config without layer_types.
Gemma4Attention declare_gemma4_heads(const DecoderBuilder& decoder, uint32_t period);

// The same with the window and the RoPE of both kinds of layer.
Gemma4Attention declare_gemma4_attention(const DecoderBuilder& decoder);

// A tower's linear layer, which clamps its input and output to stored bounds if the tower's `config` says so.
void add_clippable(const Config& config, const ModuleBuilder& block, std::string_view name,
                   std::string_view source_name, const Shape& shape);

void gemma4(const Checkpoint& source, Model& model);

}  // namespace togguf::families
