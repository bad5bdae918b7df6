#pragma once

#include <span>

#include "quant/codec.h"

// Each kernel file's codecs, for the best target that the CPU supports.
namespace togguf::quant {

std::span<const Codec> q8_0_codecs();

}  // namespace togguf::quant
