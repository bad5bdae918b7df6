#include "simd/codes.h"

#include <algorithm>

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

// A small float's bits, laid over an F16's so that the binary points meet, give its value divided by
// 2^(15 - its own bias), subnormals included.
template <Code kCode, class D>
HWY_INLINE hn::Vec<D> load_codes(D d, const std::byte* codes) {
  const hn::RebindToSigned<D> di;
  const hn::Rebind<uint16_t, D> d16;
  const auto bytes = load_bytes(hn::Rebind<uint8_t, D>(), codes);
  if constexpr (kCode == Code::uint8) {
    return hn::ConvertTo(d, hn::PromoteTo(di, bytes));
  } else if constexpr (kCode == Code::int8) {
    return hn::ConvertTo(d, hn::PromoteTo(di, hn::BitCast(hn::Rebind<int8_t, D>(), bytes)));
  } else if constexpr (kCode == Code::e5m2) {
    return from_f16(d, hn::ShiftLeft<8>(hn::PromoteTo(d16, bytes)));
  } else if constexpr (kCode == Code::e4m3) {
    // Shifted by 7, the sign lies on the exponent's top bit, and adding that bit to itself moves it up. The NaN,
    // S.1111.111, needs the top bit set, and is the one code where adding 1 carries that far.
    const auto shifted = hn::ShiftLeft<7>(hn::PromoteTo(d16, bytes));
    const auto top = hn::Set(d16, 0x4000);
    const auto signed_bits = hn::Add(shifted, hn::And(shifted, top));
    const auto bits = hn::Or(signed_bits, hn::And(hn::Add(signed_bits, hn::Set(d16, 0x80)), top));
    return hn::Mul(from_f16(d, bits), hn::Set(d, 0x1p8F));
  } else {
    const auto wide = hn::PromoteTo(d16, bytes);
    const auto sign = hn::And(wide, hn::Set(d16, 8));
    const auto bits = hn::Or(hn::ShiftLeft<12>(sign), hn::ShiftLeft<9>(hn::Xor(wide, sign)));
    return hn::Mul(from_f16(d, bits), hn::Set(d, 0x1p14F));
  }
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
  for (; i + hn::Lanes(d) <= end; i += hn::Lanes(d)) step(d, i);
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
    size_t end = groups.size - groups.skipped;
    for (size_t group = 0, first = 0; first < count; ++group, first = end, end += groups.size) {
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
    case Code::e2m1:
      return scale_all<Code::e2m1>(codes, count, groups, out);
    case Code::int8:
      return scale_all<Code::int8>(codes, count, groups, out);
    case Code::uint8:
      return scale_all<Code::uint8>(codes, count, groups, out);
  }
}

void repack_nibbles(const std::byte* packed, size_t blocks, std::byte* out, size_t out_stride) {
  const hn::Full128<uint16_t> d;
  const hn::Full64<uint8_t> d8;
  const auto spread = [&](const std::byte* eight) HWY_ATTR {
    const auto wide = hn::PromoteTo(d, load_bytes(d8, eight));
    return hn::And(hn::Or(wide, hn::ShiftLeft<4>(wide)), hn::Set(d, 0x0F0F));
  };
  for (size_t block = 0; block < blocks; ++block, packed += 16, out += out_stride) {
    store_bytes(hn::Or(spread(packed), hn::ShiftLeft<4>(spread(packed + 8))), out);
  }
}

}  // namespace togguf::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace togguf::simd {

HWY_EXPORT(unpack_codes);
HWY_EXPORT(scale_codes);
HWY_EXPORT(repack_nibbles);

void unpack_codes(uint32_t bits, const std::byte* packed, size_t count, std::byte* codes) {
  HWY_DYNAMIC_DISPATCH(unpack_codes)(bits, packed, count, codes);
}

void scale_codes(Code code, const std::byte* codes, size_t count, const Groups& groups, float* out) {
  HWY_DYNAMIC_DISPATCH(scale_codes)(code, codes, count, groups, out);
}

void repack_nibbles(const std::byte* packed, size_t blocks, std::byte* out, size_t out_stride) {
  HWY_DYNAMIC_DISPATCH(repack_nibbles)(packed, blocks, out, out_stride);
}

}  // namespace togguf::simd
#endif
