// Vector loads and stores of 16-bit floats, with the same bits on every target. Highway's own conversions
// truncate on some, and lose infinities.
#if defined(TOGGUF_SIMD_HALVES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOGGUF_SIMD_HALVES_INL_H
#undef TOGGUF_SIMD_HALVES_INL_H
#else
#define TOGGUF_SIMD_HALVES_INL_H
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace togguf::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

#undef TOGGUF_NATIVE_F16
#if HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2)
#define TOGGUF_NATIVE_F16 1
#else
#define TOGGUF_NATIVE_F16 0
#endif

// As bytes, so that the pointer needs no alignment.
template <class D>
HWY_INLINE hn::Vec<D> load_bytes(D d, const std::byte* in) {
  return hn::BitCast(d, hn::LoadU(hn::Repartition<uint8_t, D>(), reinterpret_cast<const uint8_t*>(in)));
}

template <class V>
HWY_INLINE void store_bytes(V v, std::byte* out) {
  const hn::Repartition<uint8_t, hn::DFromV<V>> d8;
  hn::StoreU(hn::BitCast(d8, v), d8, reinterpret_cast<uint8_t*>(out));
}

// Below, D is a tag of floats, and `halves` holds one uint16_t for each of its lanes.

template <class D, class V>
HWY_INLINE hn::Vec<D> from_bf16(D d, V halves) {
  return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToSigned<D>(), halves)));
}

template <class D, class V>
HWY_INLINE hn::Vec<D> from_f16(D d, V halves) {
#if TOGGUF_NATIVE_F16
  return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), halves));
#else
  const hn::RebindToSigned<D> di;
  const auto bits = hn::PromoteTo(di, halves);
  const auto magnitude = hn::And(bits, hn::Set(di, 0x7FFF));
  const auto shifted = hn::ShiftLeft<13>(magnitude);
  const auto subnormal = hn::BitCast(di, hn::Mul(hn::ConvertTo(d, magnitude), hn::Set(d, 0x1p-24F)));
  const auto quiet = hn::IfThenElseZero(hn::Gt(magnitude, hn::Set(di, 0x7C00)), hn::Set(di, 0x400000));
  const auto special = hn::Or(hn::Or(shifted, hn::Set(di, 0x7F800000)), quiet);
  auto wide = hn::Add(shifted, hn::Set(di, (127 - 15) << 23));
  wide = hn::IfThenElse(hn::Lt(magnitude, hn::Set(di, 0x400)), subnormal, wide);
  wide = hn::IfThenElse(hn::Gt(magnitude, hn::Set(di, 0x7BFF)), special, wide);
  return hn::BitCast(d, hn::Or(wide, hn::ShiftLeft<16>(hn::Xor(bits, magnitude))));
#endif
}

template <class D>
HWY_INLINE auto to_bf16(D, hn::Vec<D> values) {
  const hn::RebindToUnsigned<D> du;
  const auto bits = hn::BitCast(du, values);
  const auto upper = hn::ShiftRight<16>(bits);
  // Adding 0x7FFF, and one more if the kept half is odd, carries exactly when rounding goes up.
  const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, hn::Set(du, 0x7FFF)), hn::And(upper, hn::Set(du, 1))));
  const auto kept = hn::IfThenElse(hn::RebindMask(du, hn::IsNaN(values)), hn::Or(upper, hn::Set(du, 0x40)), rounded);
  return hn::DemoteTo(hn::Rebind<uint16_t, D>(), hn::BitCast(hn::RebindToSigned<D>(), kept));
}

template <class D>
HWY_INLINE auto to_f16([[maybe_unused]] D d, hn::Vec<D> values) {
  const hn::Rebind<uint16_t, D> d16;
#if TOGGUF_NATIVE_F16
  return hn::BitCast(d16, hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), values));
#else
  const hn::RebindToSigned<D> di;
  const auto bits = hn::BitCast(di, hn::Abs(values));
  const auto upper = hn::ShiftRight<13>(bits);
  const auto carry = hn::Add(hn::And(upper, hn::Set(di, 1)), hn::Set(di, 0xFFF - ((127 - 15) << 23)));
  // Floats near 0.5 are 2^-24 apart, as F16's subnormals are, so the addition does the rounding.
  const auto half = hn::Set(d, 0.5F);
  const auto subnormal = hn::Sub(hn::BitCast(di, hn::Add(hn::Abs(values), half)), hn::BitCast(di, half));
  const auto nan = hn::Or(hn::And(upper, hn::Set(di, 0x3FF)), hn::Set(di, 0x7E00));
  auto narrow = hn::Min(hn::ShiftRight<13>(hn::Add(bits, carry)), hn::Set(di, 0x7C00));
  narrow = hn::IfThenElse(hn::Lt(bits, hn::Set(di, (127 - 14) << 23)), subnormal, narrow);
  narrow = hn::IfThenElse(hn::Gt(bits, hn::Set(di, 0x7F800000)), nan, narrow);
  return hn::DemoteTo(d16, hn::Or(narrow, hn::And(hn::ShiftRight<16>(hn::BitCast(di, values)), hn::Set(di, 0x8000))));
#endif
}

template <class D>
HWY_INLINE hn::Vec<D> load_bf16(D d, const std::byte* in) {
  return from_bf16(d, load_bytes(hn::Rebind<uint16_t, D>(), in));
}

template <class D>
HWY_INLINE hn::Vec<D> load_f16(D d, const std::byte* in) {
  return from_f16(d, load_bytes(hn::Rebind<uint16_t, D>(), in));
}

}  // namespace togguf::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
