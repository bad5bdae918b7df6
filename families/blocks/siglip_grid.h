#pragma once

#include <initializer_list>
#include <string_view>

#include "families/blocks/tower.h"

namespace togguf::families {

// transformers' defaults for SigLIP's vision_config.
inline constexpr std::string_view kSiglipDefaults = R"({
    "hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 12,
    "image_size": 224, "patch_size": 16, "hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6})";

// All of a SigLIP that sees one size of image, with `side` patches along it.
void add_siglip_grid(const TowerBuilder& tower, uint64_t side);

// Writes how many patches along a side are shuffled into one token, and returns the width of that token.
uint64_t set_pixel_shuffle(const TowerBuilder& tower, const Json& factor, uint64_t side);

// llama.cpp cuts tiles of the tower's own size, so this refuses a processor whose `key` has another in any `edges`.
void require_tile_size(const TowerBuilder& tower, const Config& processor, std::string_view key,
                       std::initializer_list<std::string_view> edges);

// How many blocks have run at an index of transformers' hidden_states, which may count from the end. At least 1.
int32_t blocks_before(const TowerBuilder& tower, const Json& index);

}  // namespace togguf::families
