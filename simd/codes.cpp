#include "simd/codes.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/codes.cpp"
#include <hwy/foreach_target.h>

#include "simd/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::simd::HWY_NAMESPACE {

// Widening a byte leaves room for its codes, and shifted copies of it put each in a byte of its own.
template <class D>
HWY_INLINE void unpack_lanes(D d, const std::byte* packed, std::byte* codes) {
  auto wide = hn::PromoteTo(d, load_bytes(hn::Rebind<uint8_t, D>(), packed));
  if constexpr (sizeof(hn::TFromD<D>) == 2) {
    store_bytes(hn::And(hn::Or(wide, hn::ShiftLeft<4>(wide)), hn::Set(d, 0x0F0F)), codes);
  } else {
    wide = hn::Or(wide, hn::ShiftLeft<12>(wide));
    store_bytes(hn::And(hn::Or(wide, hn::ShiftLeft<6>(wide)), hn::Set(d, 0x03030303)), codes);
  }
}

// Lane has as many bytes as a byte has codes.
template <typename Lane>
void unpack_all(const std::byte* packed, size_t count, std::byte* codes) {
  const hn::ScalableTag<Lane> d;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) unpack_lanes(d, packed + i, codes + i * sizeof(Lane));
  for (; i < count; ++i) unpack_lanes(hn::CappedTag<Lane, 1>(), packed + i, codes + i * sizeof(Lane));
}

void unpack_codes(uint32_t bits, const std::byte* packed, size_t count, std::byte* codes) {
  bits == 4 ? unpack_all<uint16_t>(packed, count, codes) : unpack_all<uint32_t>(packed, count, codes);
}

// E5M2 holds every value of E2M1, the negative zero included, and is one shift away from F16.
alignas(16) constexpr uint8_t kE2m1AsE5m2[16] = {0x00, 0x38, 0x3C, 0x3E, 0x40, 0x42, 0x44, 0x46,
                                                 0x80, 0xB8, 0xBC, 0xBE, 0xC0, 0xC2, 0xC4, 0xC6};
// The source comes straight from the disk, so none of it is in a cache.
constexpr size_t kPrefetchCodes = 2048;

void unpack_e2m1(const std::byte* packed, size_t count, std::byte* e5m2) {
  const hn::ScalableTag<uint16_t> d;
  const hn::Repartition<uint8_t, decltype(d)> d8;
  const auto table = hn::LoadDup128(d8, kE2m1AsE5m2);
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    __builtin_prefetch(packed + i + kPrefetchCodes);
    const auto wide = hn::PromoteTo(d, load_bytes(hn::Rebind<uint8_t, decltype(d)>(), packed + i));
    const auto codes = hn::And(hn::Or(wide, hn::ShiftLeft<4>(wide)), hn::Set(d, 0x0F0F));
    store_bytes(hn::TableLookupBytes(table, hn::BitCast(d8, codes)), e5m2 + 2 * i);
  }
  for (; i < count; ++i) {
    e5m2[2 * i] = std::byte{kE2m1AsE5m2[std::to_integer<uint8_t>(packed[i]) & 15]};
    e5m2[2 * i + 1] = std::byte{kE2m1AsE5m2[std::to_integer<uint8_t>(packed[i]) >> 4]};
  }
}

void pick_e2m1(const std::byte* packed, size_t count, uint32_t shift, std::byte* e5m2) {
  const hn::ScalableTag<uint8_t> d;
  const auto table = hn::LoadDup128(d, kE2m1AsE5m2);
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    const auto shifted = hn::ShiftRightSame(load_bytes(d, packed + i), static_cast<int>(shift));
    store_bytes(hn::TableLookupBytes(table, hn::And(shifted, hn::Set(d, 15))), e5m2 + i);
  }
  for (; i < count; ++i) e5m2[i] = std::byte{kE2m1AsE5m2[std::to_integer<uint8_t>(packed[i] >> shift) & 15]};
}

// An 8-bit float's bits, laid over an F16's so that the binary points meet, give its value divided by
// 2^(15 - its own bias), subnormals included. D16 is a tag of uint16_t.
template <Code kCode, class D16>
HWY_INLINE hn::Vec<D16> load_as_f16(D16 d16, const std::byte* codes) {
  if constexpr (kCode == Code::e5m2) {
    return hn::ShiftLeft<8>(hn::PromoteTo(d16, load_bytes(hn::Rebind<uint8_t, D16>(), codes)));
  } else {
    // Extended with its sign and shifted by 7, a code has the sign in place and again on the exponent's top bit. Only
    // the NaN, S.1111.111, needs that bit set, and it is the one code where adding 1 carries that far.
    const auto wide = hn::PromoteTo(hn::RebindToSigned<D16>(), load_bytes(hn::Rebind<int8_t, D16>(), codes));
    const auto top = hn::Set(d16, 0x4000);
    const auto bits = hn::AndNot(top, hn::ShiftLeft<7>(hn::BitCast(d16, wide)));
    return hn::Or(bits, hn::And(hn::Add(bits, hn::Set(d16, 0x80)), top));
  }
}

template <Code kCode, class D, class V>
HWY_INLINE hn::Vec<D> float_code_values(D d, V halves) {
  if constexpr (kCode == Code::e4m3) return hn::Mul(from_f16(d, halves), hn::Set(d, 0x1p8F));
  return from_f16(d, halves);
}

template <Code kCode, class D>
HWY_INLINE hn::Vec<D> load_codes(D d, const std::byte* codes) {
  if constexpr (kCode == Code::uint8 || kCode == Code::int8) {
    const hn::Rebind<std::conditional_t<kCode == Code::int8, int8_t, uint8_t>, D> d8;
    return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<D>(), load_bytes(d8, codes)));
  } else {
    return float_code_values<kCode>(d, load_as_f16<kCode>(hn::Rebind<uint16_t, D>(), codes));
  }
}

// Whole groups of 8-bit floats, of kSize codes each, with no test inside a group. Returns how many groups it did.
template <Code kCode, size_t kSize>
size_t scale_float_groups(const std::byte* codes, size_t count, const float* scales, float* HWY_RESTRICT out) {
  const hn::CappedTag<uint16_t, kSize> d16;
  const hn::Half<decltype(d16)> half;
  const hn::Rebind<float, decltype(half)> d;
  for (size_t group = 0; group < count / kSize; ++group, codes += kSize, out += kSize) {
    const auto scale = hn::Set(d, scales[group]);
    for (size_t i = 0; i < kSize; i += hn::Lanes(d16)) {
      if (kCode == Code::e4m3 && i % 64 == 0) __builtin_prefetch(codes + i + kPrefetchCodes);
      const auto halves = load_as_f16<kCode>(d16, codes + i);
      hn::StoreU(hn::Mul(float_code_values<kCode>(d, hn::LowerHalf(half, halves)), scale), d, out + i);
      hn::StoreU(hn::Mul(float_code_values<kCode>(d, hn::UpperHalf(half, halves)), scale), d, out + i + hn::Lanes(d));
    }
  }
  return count / kSize;
}

// The sizes that checkpoints have. Any other gets 0 groups done.
template <Code kCode>
size_t scale_usual_groups(const std::byte* codes, size_t count, const Groups& groups, float* HWY_RESTRICT out) {
  if constexpr (kCode == Code::e4m3 || kCode == Code::e5m2) {
    if (groups.skipped > 0) return 0;
    if (groups.size == 16) return scale_float_groups<kCode, 16>(codes, count, groups.scales, out);
    if (groups.size == 32) return scale_float_groups<kCode, 32>(codes, count, groups.scales, out);
    if (groups.size == 128) return scale_float_groups<kCode, 128>(codes, count, groups.scales, out);
  }
  return 0;
}

// Codes [first, end). `factors(d, table, i)` gives the entries of `table` for the codes from i on.
template <Code kCode, class Factors>
HWY_INLINE void scale_run(const std::byte* codes, size_t first, size_t end, const Groups& groups,
                          const Factors& factors, float* HWY_RESTRICT out) {
  const auto step = [&](auto d, size_t i) HWY_ATTR {
    auto values = load_codes<kCode>(d, codes + i);
    if constexpr (kCode == Code::uint8) values = hn::Sub(values, factors(d, groups.zero_points, i));
    hn::StoreU(hn::Mul(values, factors(d, groups.scales, i)), d, out + i);
  };
  const hn::ScalableTag<float> d;
  size_t i = first;
  for (; i + hn::Lanes(d) <= end; i += hn::Lanes(d)) {
    if constexpr (kCode == Code::e4m3) __builtin_prefetch(codes + i + kPrefetchCodes);
    step(d, i);
  }
  for (; i < end; ++i) step(hn::CappedTag<float, 1>(), i);
}

template <Code kCode>
void scale_all(const std::byte* codes, size_t count, const Groups groups, float* HWY_RESTRICT out) {
  if (groups.indices) {
    const auto gathered = [&](auto d, const float* table, size_t i) HWY_ATTR {
      return hn::GatherIndex(d, table, hn::LoadU(hn::RebindToSigned<decltype(d)>(), groups.indices + i));
    };
    scale_run<kCode>(codes, 0, count, groups, gathered, out);
  } else if (groups.size == 1) {
    const auto own = [](auto d, const float* table, size_t i) HWY_ATTR { return hn::LoadU(d, table + i); };
    scale_run<kCode>(codes, 0, count, groups, own, out);
  } else {
    size_t group = scale_usual_groups<kCode>(codes, count, groups, out);
    size_t end = (group + 1) * groups.size - groups.skipped;
    for (size_t first = group * groups.size; first < count; ++group, first = end, end += groups.size) {
      const auto shared = [group](auto d, const float* table, size_t) HWY_ATTR { return hn::Set(d, table[group]); };
      scale_run<kCode>(codes, first, std::min(end, count), groups, shared, out);
    }
  }
}

void scale_codes(Code code, const std::byte* codes, size_t count, const Groups& groups, float* out) {
  switch (code) {
    case Code::e4m3:
      return scale_all<Code::e4m3>(codes, count, groups, out);
    case Code::e5m2:
      return scale_all<Code::e5m2>(codes, count, groups, out);
    case Code::int8:
      return scale_all<Code::int8>(codes, count, groups, out);
    case Code::uint8:
      return scale_all<Code::uint8>(codes, count, groups, out);
  }
}

// Calls step(d, i) for whole vectors, then for single floats.
template <class Step>
HWY_INLINE void for_each_vector(size_t count, const Step& step) {
  const hn::ScalableTag<float> d;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) step(d, i);
  for (; i < count; ++i) step(hn::CappedTag<float, 1>(), i);
}

void widen_e4m3(const std::byte* in, size_t count, float* out) {
  for_each_vector(count, [&](auto d, size_t i) HWY_ATTR { hn::StoreU(load_codes<Code::e4m3>(d, in + i), d, out + i); });
}

void widen_e8m0(const std::byte* in, size_t count, float* out) {
  for_each_vector(count, [&](auto d, size_t i) HWY_ATTR {
    const hn::RebindToSigned<decltype(d)> di;
    const auto exponent = hn::PromoteTo(di, load_bytes(hn::Rebind<uint8_t, decltype(d)>(), in + i));
    // 0 is the subnormal 2^-127 and 255 is NaN; both set the mantissa's top bit.
    const auto is_end = hn::Or(hn::Eq(exponent, hn::Zero(di)), hn::Eq(exponent, hn::Set(di, 255)));
    const auto bits = hn::Or(hn::ShiftLeft<23>(exponent), hn::IfThenElseZero(is_end, hn::Set(di, 0x400000)));
    hn::StoreU(hn::BitCast(d, bits), d, out + i);
  });
}

void multiply(float* values, size_t count, float factor) {
  for_each_vector(count, [&](auto d, size_t i) HWY_ATTR {
    hn::StoreU(hn::Mul(hn::LoadU(d, values + i), hn::Set(d, factor)), d, values + i);
  });
}

void divide(float* values, size_t count, float divisor) {
  for_each_vector(count, [&](auto d, size_t i) HWY_ATTR {
    hn::StoreU(hn::Div(hn::LoadU(d, values + i), hn::Set(d, divisor)), d, values + i);
  });
}

// Byte i of the result holds nibble i of `low` and, above it, nibble i of `high`. Each is 8 bytes.
template <class V>
HWY_INLINE auto pair_nibbles(V low, V high) {
  const hn::Full128<uint16_t> d;
  const auto spread = [&](V eight) HWY_ATTR {
    const auto wide = hn::PromoteTo(d, eight);
    return hn::And(hn::Or(wide, hn::ShiftLeft<4>(wide)), hn::Set(d, 0x0F0F));
  };
  return hn::Or(spread(low), hn::ShiftLeft<4>(spread(high)));
}

void repack_nibbles(const std::byte* packed, size_t blocks, std::byte* out, size_t out_stride) {
  const hn::Full64<uint8_t> d8;
  for (size_t block = 0; block < blocks; ++block, packed += 16, out += out_stride) {
    store_bytes(pair_nibbles(load_bytes(d8, packed), load_bytes(d8, packed + 8)), out);
  }
}

// A block is its 4 scales, then 8 bytes for each, of which byte i holds weights i and i + 8.
bool repack_nvfp4(const std::byte* packed, const std::byte* scales, size_t blocks, std::byte* out) {
  const hn::Full64<uint32_t> d32;
  const hn::Full64<uint8_t> d8;
  uint32_t unfit = 0;
  for (size_t block = 0; block < blocks; ++block, packed += 32, scales += 4, out += 36) {
    uint32_t four = 0;
    std::memcpy(&four, scales, sizeof four);
    std::memcpy(out, &four, sizeof four);
    unfit |= four | (four + 0x01010101);
    for (size_t at = 0; at < 32; at += 16) {
      const auto first = load_bytes(d32, packed + at);
      const auto second = load_bytes(d32, packed + at + 8);
      const auto low = hn::BitCast(d8, hn::InterleaveLower(d32, first, second));
      const auto high = hn::BitCast(d8, hn::InterleaveUpper(d32, first, second));
      store_bytes(pair_nibbles(low, high), out + 4 + at);
    }
  }
  return (unfit & 0x80808080) == 0;
}

}  // namespace togguf::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace togguf::simd {

HWY_EXPORT(unpack_codes);
HWY_EXPORT(scale_codes);
HWY_EXPORT(repack_nibbles);
HWY_EXPORT(unpack_e2m1);
HWY_EXPORT(pick_e2m1);
HWY_EXPORT(widen_e4m3);
HWY_EXPORT(widen_e8m0);
HWY_EXPORT(multiply);
HWY_EXPORT(divide);
HWY_EXPORT(repack_nvfp4);

void unpack_codes(uint32_t bits, const std::byte* packed, size_t count, std::byte* codes) {
  HWY_DYNAMIC_DISPATCH(unpack_codes)(bits, packed, count, codes);
}

void scale_codes(Code code, const std::byte* codes, size_t count, const Groups& groups, float* out) {
  HWY_DYNAMIC_DISPATCH(scale_codes)(code, codes, count, groups, out);
}

void repack_nibbles(const std::byte* packed, size_t blocks, std::byte* out, size_t out_stride) {
  HWY_DYNAMIC_DISPATCH(repack_nibbles)(packed, blocks, out, out_stride);
}

void unpack_e2m1(const std::byte* packed, size_t count, std::byte* e5m2) {
  HWY_DYNAMIC_DISPATCH(unpack_e2m1)(packed, count, e5m2);
}

void pick_e2m1(const std::byte* packed, size_t count, uint32_t shift, std::byte* e5m2) {
  HWY_DYNAMIC_DISPATCH(pick_e2m1)(packed, count, shift, e5m2);
}

void widen_e4m3(const std::byte* in, size_t count, float* out) { HWY_DYNAMIC_DISPATCH(widen_e4m3)(in, count, out); }

void widen_e8m0(const std::byte* in, size_t count, float* out) { HWY_DYNAMIC_DISPATCH(widen_e8m0)(in, count, out); }

void multiply(float* values, size_t count, float factor) { HWY_DYNAMIC_DISPATCH(multiply)(values, count, factor); }

void divide(float* values, size_t count, float divisor) { HWY_DYNAMIC_DISPATCH(divide)(values, count, divisor); }

bool repack_nvfp4(const std::byte* packed, const std::byte* scales, size_t blocks, std::byte* out) {
  return HWY_DYNAMIC_DISPATCH(repack_nvfp4)(packed, scales, blocks, out);
}

}  // namespace togguf::simd
#endif
