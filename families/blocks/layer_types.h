#pragma once

#include <vector>

#include "families/blocks/decoder.h"

namespace togguf::families {

// Marks all but the last of each `period` layers, or all if it is 0.
std::vector<bool> periodic_layers(uint32_t layers, uint32_t period);

// Marks the layers whose numbers are in a list.
std::vector<bool> listed_layers(const DecoderBuilder& decoder, const Json& numbers, uint32_t first_number);

// Writes how many layers come before the first with experts. Refuses a dense one after that in the name of `key`.
void declare_leading_dense_layers(const DecoderBuilder& decoder, const std::vector<bool>& dense, std::string_view key);

// Which layers slide: those that layer_types names, or else the periodic ones.
std::vector<bool> sliding_layers(const DecoderBuilder& decoder, uint32_t period);

// The word that layer_types has for a layer with an indexer: one of the older ones, or else "indexed_attention".
std::string_view indexed_layer_type(const Config& config, std::initializer_list<std::string_view> older);

// The period that marks these layers. Any other pattern is refused in the name of layer_types.
uint32_t period_of(const DecoderBuilder& decoder, const std::vector<bool>& marked);

// Writes the window and its layers, of which there must be one. `usual_period` is llama.cpp's for the architecture.
void add_sliding_window(const DecoderBuilder& decoder, const std::vector<bool>& sliding, uint32_t usual_period);

// The same for architectures whose loader takes any pattern as a list, which may go on over prediction layers.
void list_sliding_layers(const DecoderBuilder& decoder, const std::vector<bool>& sliding);

// llama.cpp aborts on a model with no layer of full attention. Only one that was cut short for a benchmark is like
// that, so this is a notice.
void note_no_full_attention(const DecoderBuilder& decoder);

// For architectures without a window in llama.cpp. Refuses Qwen's use_sliding_window if it reaches any layer.
void require_full_attention(const DecoderBuilder& decoder);
// The same for families that were published with a window over all layers, which llama.cpp ignores. A notice says up
// to which length the file is right; a window too short for any use is refused.
void note_ignored_window(const DecoderBuilder& decoder);

}  // namespace togguf::families
