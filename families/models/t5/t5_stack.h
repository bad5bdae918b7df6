#pragma once

#include "families/blocks/module.h"
#include "families/config.h"

// The parts of an encoder-decoder model of T5's kind.
namespace togguf::families {

// config.json over the defaults of T5, or of mT5 and UMT5.
Config t5_config(const Checkpoint& source);

// Writes the architecture and the keys that both stacks share.
void declare_t5(const ModuleBuilder& top, const Config& config, std::string_view architecture);

// The place of the token embedding. The stacks' own copies of it are dropped, and refused if they differ.
Checkpoint t5_embedding(const Checkpoint& source);

enum class T5Stack { encoder, decoder };

// Adds a stack's blocks and its last norm, which is multiplied by `output_scale`.
void add_t5_stack(const ModuleBuilder& top, const Config& config, T5Stack stack, float output_scale = 1);

}  // namespace togguf::families
