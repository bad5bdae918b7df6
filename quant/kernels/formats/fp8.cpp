// F8_E4M3: each weight an 8-bit float, with no blocks and no scale. Byte for byte as ggml rounds it.

#include "quant/kernels/formats/codecs.h"
#include "simd/codes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quant/kernels/formats/fp8.cpp"
#include <hwy/foreach_target.h>

#include "quant/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {
namespace {

// To nearest, ties to even, saturating.
template <class Tag>
HWY_INLINE void store_e4m3(Tag tag, hn::Vec<Tag> values, std::byte* out) {
  const hn::RebindToSigned<Tag> ints;
  const hn::Rebind<uint8_t, Tag> bytes;
  const auto magnitude = hn::Min(hn::Abs(values), hn::Set(tag, kLargestE4m3));
  const auto binade = hn::Max(hn::And(magnitude, hn::Inf(tag)), hn::Set(tag, 0x1p-6F));
  const auto shifter = binade * hn::Set(tag, 0x1p20F);  // its last bit is worth an eighth of the binade
  const auto eighths = hn::BitCast(ints, magnitude + shifter) - hn::BitCast(ints, shifter);
  const auto codes_below = hn::ShiftRight<20>(hn::BitCast(ints, binade)) - hn::Set(ints, (127 - 6) << 3);
  const auto sign = hn::ShiftRight<24>(hn::BitCast(ints, values)) & hn::Set(ints, 0x80);
  hn::StoreU(hn::DemoteTo(bytes, (codes_below + eighths) | sign), bytes, reinterpret_cast<uint8_t*>(out));
}

template <class Tag>
HWY_INLINE hn::Vec<Tag> load_weights(Tag tag, const float* weights, size_t first) {
  return hn::LoadU(tag, weights + first);
}

template <class Tag>
HWY_INLINE hn::Vec<Tag> load_weights(Tag tag, const std::byte* bf16, size_t first) {
  const hn::Rebind<uint16_t, Tag> halves;
  const auto bytes =
      hn::LoadU(hn::Repartition<uint8_t, decltype(halves)>(), reinterpret_cast<const uint8_t*>(bf16) + 2 * first);
  return hn::BitCast(tag, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<Tag>(), hn::BitCast(halves, bytes))));
}

// Encodes the weights from `first` up to `end`, and returns whether none is NaN or saturated.
template <class Tag, class Weight>
HWY_INLINE bool encode_stretch(Tag tag, const Weight* weights, size_t first, size_t end, std::byte* out) {
  auto fit = hn::FirstN(tag, hn::Lanes(tag));
  for (size_t i = first; i < end; i += hn::Lanes(tag)) {
    const auto values = load_weights(tag, weights, i);
    fit = hn::And(fit, hn::Abs(values) <= hn::Set(tag, kLargestE4m3));
    store_e4m3(tag, values, out + i);
  }
  return hn::AllTrue(tag, fit);
}

template <class Weight>
bool encode_rows(const RowsOf<Weight>& rows, std::byte* out) {
  const size_t count = rows.count * rows.length;
  const size_t whole = count - count % kLanes;
  const bool whole_fit = encode_stretch(kF32, rows.weights, 0, whole, out);
  return encode_stretch(hn::CappedTag<float, 1>(), rows.weights, whole, count, out) && whole_fit;
}

void encode_floats(const Rows& rows, std::byte* out) { encode_rows(rows, out); }

void decode(const std::byte* codes, size_t count, float* out) {
  const float one = 1;
  simd::scale_codes(simd::Code::e4m3, codes, count, {.scales = &one, .size = count}, out);
}

std::span<const Codec> codecs() {
  static constexpr Codec kCodecs[] = {{.type = TensorType::F8_E4M3,
                                       .quantize = encode_floats,
                                       .dequantize = decode,
                                       .quantize_bf16 = encode_rows<std::byte>}};
  return kCodecs;
}

}  // namespace
}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace togguf::quant {

HWY_EXPORT(codecs);
std::span<const Codec> fp8_codecs() { return HWY_DYNAMIC_DISPATCH(codecs)(); }

}  // namespace togguf::quant
#endif
