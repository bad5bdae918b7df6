#pragma once

#include <span>

#include "quant/codec.h"

// Each kernel file's codecs, for the best target that the CPU supports.
namespace togguf::quant {

std::span<const Codec> q8_0_codecs();
std::span<const Codec> legacy_codecs();
std::span<const Codec> k_minimum_codecs();
std::span<const Codec> k_signed_codecs();
std::span<const Codec> iq4_codecs();
std::span<const Codec> mxfp4_codecs();
std::span<const Codec> nvfp4_codecs();
std::span<const Codec> fp8_codecs();
std::span<const Codec> signs_codecs();

}  // namespace togguf::quant
