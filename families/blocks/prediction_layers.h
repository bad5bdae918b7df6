#pragma once

#include <vector>

#include "families/blocks/decoder.h"

namespace togguf::families {

// The next-token-prediction layers that are stored after the model's own. Fine-tunes often declare one that they no
// longer have, which gives a notice.
std::vector<LayerBuilder> prediction_layers(const DecoderBuilder& decoder);

// For architectures that llama.cpp loads without them.
void drop_prediction_layers(const DecoderBuilder& decoder);
// The same for a family that keeps them in these modules of the checkpoint.
void drop_prediction_modules(const Checkpoint& source, std::initializer_list<std::string_view> modules);

// For architectures whose older loaders refuse a file that has them: whether the user has asked for them. If not, they
// are dropped with a notice.
bool keeps_prediction_layers(const DecoderBuilder& decoder);

// The notice for a checkpoint that has fewer of them than its config declares.
void note_missing_prediction_layers(const DecoderBuilder& decoder, size_t stored);

// For architectures that llama.cpp loads with them: counts them as blocks and adds their nextn.* tensors. Returns all
// layers, these last, for the family to add what every block has.
std::vector<LayerBuilder> layers_with_prediction(const DecoderBuilder& decoder,
                                                 std::string_view final_norm_in_gguf = "nextn.shared_head_norm");

}  // namespace togguf::families
