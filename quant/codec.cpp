#include "quant/codec.h"

#include <cstring>
#include <stdexcept>
#include <string>

#include "quant/kernels/formats/codecs.h"
#include "quant/kernels/low_bit/codecs.h"
#include "quant/kernels/search/faint_outliers.h"
#include "simd/floats.h"

namespace togguf::quant {
namespace {

std::span<const Codec> float_codecs() {
  static constexpr Codec kCodecs[] = {
      {TensorType::F32,
       [](const Rows& rows, std::byte* out) {
         std::memcpy(out, rows.weights, rows.count * rows.length * sizeof(float));
       },
       [](const std::byte* in, size_t count, float* out) { std::memcpy(out, in, count * sizeof(float)); }},
      {TensorType::F16,
       [](const Rows& rows, std::byte* out) { simd::narrow_to_f16(rows.weights, rows.count * rows.length, out); },
       simd::widen_f16},
      {TensorType::BF16,
       [](const Rows& rows, std::byte* out) { simd::narrow_to_bf16(rows.weights, rows.count * rows.length, out); },
       simd::widen_bf16},
  };
  return kCodecs;
}

const Codec* find_codec(TensorType type) {
  for (const auto list : {float_codecs, q8_0_codecs, legacy_codecs, k_minimum_codecs, k_signed_codecs, iq4_codecs,
                          mxfp4_codecs, nvfp4_codecs, fp8_codecs, signs_codecs, low_bit_codecs}) {
    for (const Codec& codec : list()) {
      if (codec.type == type) return &codec;
    }
  }
  return nullptr;
}

const Codec& required_codec(TensorType type) {
  const Codec* codec = find_codec(type);
  if (codec == nullptr) throw std::invalid_argument(std::string(name_of(type)) + " has no codec");
  return *codec;
}

}  // namespace

bool has_codec(TensorType type) { return find_codec(type) != nullptr; }

void quantize(TensorType type, const Rows& rows, std::byte* out) {
  const Codec& codec = required_codec(type);
  if (rows.count == 0 || rows.length == 0) return;
  codec.quantize(rows, out);
  retry_faint_outliers(codec, rows, out);
}

bool quantize_bf16(TensorType type, const Bf16Rows& rows, std::byte* out) {
  if (!is_quantized(type)) throw std::invalid_argument(std::string(name_of(type)) + " is not a quantized type");
  const Codec& codec = required_codec(type);
  if (!codec.quantize_bf16(rows, out)) return false;
  retry_faint_outliers(codec, rows, out);
  return true;
}

bool takes_feedback(TensorType type) {
  const Codec* codec = find_codec(type);
  return codec != nullptr && codec->quantize_with_feedback != nullptr;
}

void quantize_with_feedback(TensorType type, const Rows& rows, const Feedback& feedback, std::byte* out) {
  if (!takes_feedback(type)) throw std::invalid_argument(std::string(name_of(type)) + " takes no feedback");
  required_codec(type).quantize_with_feedback(rows, feedback, out);
}

void dequantize(TensorType type, const std::byte* blocks, size_t count, float* out) {
  const Codec& codec = required_codec(type);
  if (count > 0) codec.dequantize(blocks, count, out);
}

}  // namespace togguf::quant
