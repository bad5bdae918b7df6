#pragma once

#include <span>

#include "quant/codec.h"

namespace togguf::quant {

// The code-book (IQ1, IQ2, IQ3) and ternary types.
std::span<const Codec> low_bit_codecs();

}  // namespace togguf::quant
