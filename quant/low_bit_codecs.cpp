#include "quant/low_bit_codecs.h"

namespace togguf::quant {

std::span<const Codec> low_bit_codecs() { return {}; }

}  // namespace togguf::quant
