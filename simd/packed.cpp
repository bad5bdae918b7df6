#include "simd/packed.h"

#include <algorithm>
#include <array>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/packed.cpp"
#include <hwy/foreach_target.h>

#include "simd/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::simd::HWY_NAMESPACE {

using RunFloats = hn::CappedTag<float, kPackedRun>;
using RunCodes = hn::RebindToUnsigned<RunFloats>;

// Where the codes of a run of 16 lie in its bytes, which are at most 16. A byte shuffle brings each lane the two bytes
// that its code touches, and a shift and a mask leave the code.
struct RunLayout {
  alignas(64) std::array<uint32_t, kPackedRun> bytes = {};
  alignas(64) std::array<uint32_t, kPackedRun> shifts = {};
  uint32_t bits = 0;

  // Code i is number `i ^ swapped` in the stream.
  static constexpr RunLayout of_stream(uint32_t bits, uint32_t swapped = 0) {
    RunLayout layout{.bits = bits};
    for (uint32_t i = 0; i < kPackedRun; ++i) {
      const uint32_t bit = (i ^ swapped) * bits;
      layout.bytes[i] = bit / 8 | ((bit + bits - 1) / 8) << 8;
      layout.shifts[i] = bit % 8;
    }
    return layout;
  }
};

constexpr std::array<RunLayout, 8> kStreamLayouts = {
    RunLayout::of_stream(1), RunLayout::of_stream(2), RunLayout::of_stream(3), RunLayout::of_stream(4),
    RunLayout::of_stream(5), RunLayout::of_stream(6), RunLayout::of_stream(7), RunLayout::of_stream(8)};
constexpr RunLayout kHighNibbleFirst = RunLayout::of_stream(4, 1);

// The source comes straight from the disk, so none of it is in a cache.
constexpr size_t kPrefetchBytes = 2048;

// The codes of a run from number `lane` on. Reads 16 bytes.
HWY_INLINE hn::Vec<RunCodes> run_codes(const RunLayout& layout, const std::byte* run, size_t lane) {
  const RunCodes du;
  const hn::Repartition<uint8_t, RunCodes> d8;
  const auto bytes = hn::LoadDup128(d8, reinterpret_cast<const uint8_t*>(run));
  const auto near = hn::BitCast(du, hn::TableLookupBytes(bytes, hn::BitCast(d8, hn::Load(du, &layout.bytes[lane]))));
  return hn::And(hn::Shr(near, hn::Load(du, &layout.shifts[lane])), hn::Set(du, (1U << layout.bits) - 1));
}

void unpack_stream(uint32_t bits, const std::byte* packed, size_t count, std::byte* HWY_RESTRICT codes) {
  const RunLayout layout = kStreamLayouts.at(bits - 1);
  for (size_t i = 0; i < count; i += kPackedRun, packed += kPackedRun * bits / 8) {
    for (size_t lane = 0; lane < kPackedRun; lane += hn::Lanes(RunCodes())) {
      store_bytes(hn::U8FromU32(run_codes(layout, packed, lane)), codes + i + lane);
    }
  }
}

template <class Value>
HWY_INLINE void decode_run(const RunLayout& layout, const std::byte* run, const Value& value, float* HWY_RESTRICT out) {
  for (size_t lane = 0; lane < kPackedRun; lane += hn::Lanes(RunCodes())) {
    hn::StoreU(value(run_codes(layout, run, lane)), RunFloats(), out + lane);
  }
}

// `value_in(group)` gives decode_run() its function. The last runs go through a copy, since a load would pass the end.
template <class ValueIn>
HWY_INLINE void decode_groups(const RunLayout layout, const std::byte* packed, size_t count, size_t group_size,
                              const ValueIn& value_in, float* HWY_RESTRICT out) {
  const size_t run_bytes = kPackedRun * layout.bits / 8;
  const size_t size = (count * layout.bits + 7) / 8;
  size_t at = 0;
  for (size_t group = 0, i = 0; i < count; ++group) {
    const auto value = value_in(group);
    __builtin_prefetch(packed + at + kPrefetchBytes);
    for (const size_t end = std::min(i + group_size, count); i < end; i += kPackedRun, at += run_bytes) {
      if (HWY_LIKELY(at + 16 <= size && i + kPackedRun <= count)) {
        decode_run(layout, packed + at, value, out + i);
      } else {
        std::array<std::byte, 16> padded = {};
        std::array<float, kPackedRun> values;
        std::memcpy(padded.data(), packed + at, std::min(run_bytes, size - at));
        decode_run(layout, padded.data(), value, values.data());
        std::copy_n(values.data(), std::min(kPackedRun, count - i), out + i);
      }
    }
  }
}

HWY_INLINE hn::Vec<RunFloats> code_values(hn::Vec<RunCodes> codes) {
  return hn::ConvertTo(RunFloats(), hn::BitCast(hn::RebindToSigned<RunFloats>(), codes));
}

void decode_affine(uint32_t bits, const std::byte* packed, size_t count, const AffineGroups& groups, float* out) {
  const auto value_in = [&](size_t group) HWY_ATTR {
    return [scale = groups.scales[group], bias = groups.biases[group]](auto codes) HWY_ATTR {
      return hn::Add(hn::Mul(code_values(codes), hn::Set(RunFloats(), scale)), hn::Set(RunFloats(), bias));
    };
  };
  decode_groups(kStreamLayouts.at(bits - 1), packed, count, groups.size, value_in, out);
}

// Narrow vectors hold the 16 levels in parts, each of which is looked up in.
HWY_INLINE hn::Vec<RunFloats> look_up_levels(const float* levels, hn::Vec<RunCodes> codes) {
  const RunFloats d;
  const hn::RebindToSigned<RunFloats> di;
  const auto lanes = static_cast<int32_t>(hn::Lanes(d));
  const auto signed_codes = hn::BitCast(di, codes);
  const auto within = hn::IndicesFromVec(d, hn::And(signed_codes, hn::Set(di, lanes - 1)));
  auto found = hn::TableLookupLanes(hn::LoadU(d, levels), within);
  for (int32_t first = lanes; first < 16; first += lanes) {
    const auto is_later = hn::RebindMask(d, hn::Gt(signed_codes, hn::Set(di, first - 1)));
    found = hn::IfThenElse(is_later, hn::TableLookupLanes(hn::LoadU(d, levels + first), within), found);
  }
  return found;
}

void decode_code_book(const std::byte* packed, size_t count, const CodeBookBlocks& blocks, float* out) {
  const auto value_in = [&](size_t block) HWY_ATTR {
    return [levels = blocks.levels, scale = blocks.scales[block]](auto codes)
               HWY_ATTR { return hn::Mul(look_up_levels(levels, codes), hn::Set(RunFloats(), scale)); };
  };
  decode_groups(kHighNibbleFirst, packed, count, blocks.size, value_in, out);
}

void decode_nibble_of_words(const uint32_t* words, size_t count, uint32_t shift, float zero_point, float scale,
                            float* HWY_RESTRICT out) {
  const auto step = [&](auto d, size_t i) HWY_ATTR {
    const hn::RebindToUnsigned<decltype(d)> du;
    const auto codes = hn::And(hn::ShiftRightSame(hn::LoadU(du, words + i), static_cast<int>(shift)), hn::Set(du, 15));
    const auto values = hn::ConvertTo(d, hn::BitCast(hn::RebindToSigned<decltype(d)>(), codes));
    hn::StoreU(hn::Mul(hn::Sub(values, hn::Set(d, zero_point)), hn::Set(d, scale)), d, out + i);
  };
  const hn::ScalableTag<float> d;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) step(d, i);
  for (; i < count; ++i) step(hn::CappedTag<float, 1>(), i);
}

}  // namespace togguf::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace togguf::simd {

HWY_EXPORT(unpack_stream);
HWY_EXPORT(decode_affine);
HWY_EXPORT(decode_code_book);
HWY_EXPORT(decode_nibble_of_words);

void unpack_stream(uint32_t bits, const std::byte* packed, size_t count, std::byte* codes) {
  HWY_DYNAMIC_DISPATCH(unpack_stream)(bits, packed, count, codes);
}

void decode_affine(uint32_t bits, const std::byte* packed, size_t count, const AffineGroups& groups, float* out) {
  HWY_DYNAMIC_DISPATCH(decode_affine)(bits, packed, count, groups, out);
}

void decode_code_book(const std::byte* packed, size_t count, const CodeBookBlocks& blocks, float* out) {
  HWY_DYNAMIC_DISPATCH(decode_code_book)(packed, count, blocks, out);
}

void decode_nibble_of_words(const uint32_t* words, size_t count, uint32_t shift, float zero_point, float scale,
                            float* out) {
  HWY_DYNAMIC_DISPATCH(decode_nibble_of_words)(words, count, shift, zero_point, scale, out);
}

}  // namespace togguf::simd
#endif
