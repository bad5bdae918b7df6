// Feeds a format's encoder one block for each lane, from floats or straight from BF16.

#include <bit>
#include <memory>
#include <numeric>
#include <span>
#include <type_traits>

#if defined(TOGGUF_QUANT_KERNELS_BATCH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOGGUF_QUANT_KERNELS_BATCH_INL_H
#undef TOGGUF_QUANT_KERNELS_BATCH_INL_H
#else
#define TOGGUF_QUANT_KERNELS_BATCH_INL_H
#endif

#include "quant/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {

inline constexpr size_t kCacheLine = 64;

// What a search makes of the importance of blocks of 256. Batches that start at the same column share it.
struct alignas(kCacheLine) SharedRoots {
  Words pairs[128];
  Floats greatest[16];  // of each group
  bool is_filled = false;
};

// Where each lane's block is.
struct Batch {
  PerLane<const uint8_t*> weights;
  PerLane<const uint8_t*> importance;  // set only if `weighted`
  PerLane<uint8_t*> out;
  bool bf16;
  bool weighted;
  SharedRoots* roots;  // or null

  // Lane l of values[i] becomes weight `first + i` of its block. `count` is a multiple of 8.
  HWY_INLINE void load_weights(size_t first, size_t count, Floats* values) const {
    if (!bf16) return load_floats(weights, first, count, values);
    for (size_t i = 0; i < count; i += 8) {
      Words pairs[4];
      load_transposed(weights, 2 * (first + i), pairs);
      for (size_t k = 0; k < 4; ++k) {
        values[i + 2 * k] = hn::BitCast(kF32, hn::ShiftLeft<16>(pairs[k]));
        values[i + 2 * k + 1] = hn::BitCast(kF32, pairs[k] & word(0xFFFF0000));
      }
    }
  }

  HWY_INLINE void load_importance(size_t first, size_t count, Floats* values) const {
    load_floats(importance, first, count, values);
  }

  // BF16 comes straight from the disk, so none of it is in a cache. A search of blocks of 256 asks for the next batch a
  // part at a time, between its own steps: few lines can be on their way at once.
  template <size_t kParts>
  HWY_INLINE void prefetch_next(size_t part) const {
    constexpr size_t kBytes = 2 * 256 * kLanes;
    for (size_t i = 0; i < kBytes / kParts; i += kCacheLine) {
      __builtin_prefetch(weights[0] + kBytes + part * (kBytes / kParts) + i);
    }
  }

 private:
  static HWY_INLINE void load_floats(const PerLane<const uint8_t*>& sources, size_t first, size_t count,
                                     Floats* values) {
    for (size_t i = 0; i < count; i += 4) {
      Words words[4];
      load_transposed(sources, 4 * (first + i), words);
      for (size_t k = 0; k < 4; ++k) values[i + k] = hn::BitCast(kF32, words[k]);
    }
  }
};

// Whether none is NaN or beyond `limit`. Without their signs, floats order as their bits do.
HWY_INLINE bool bf16_fits(const uint8_t* weights, size_t bytes, float limit) {
  const hn::ScalableTag<int16_t> halves;
  const hn::ScalableTag<uint8_t> whole;
  auto largest = hn::Zero(halves);
  for (size_t i = 0; i < bytes; i += kCacheLine) {
    for (size_t k = 0; k < kCacheLine; k += hn::MaxLanes(whole)) {
      largest = hn::Max(largest, hn::BitCast(halves, hn::LoadU(whole, weights + i + k)) & hn::Set(halves, 0x7FFF));
    }
  }
  return hn::AllFalse(halves, largest > hn::Set(halves, static_cast<int16_t>(std::bit_cast<int32_t>(limit) >> 16)));
}

// Calls Format::encode() until every block is done. Spare lanes repeat the last block, and write its bytes again.
template <class Format, class Weight>
bool quantize_batches(const RowsOf<Weight>& rows, std::byte* out) {
  constexpr bool kBf16 = !std::is_same_v<Weight, float>;
  constexpr size_t kSourceBytes = Format::kWeights * (kBf16 ? 2 : sizeof(float));
  constexpr size_t kPrefetchDistance = 64 * kCacheLine;
  const size_t blocks = rows.count * rows.length / Format::kWeights;
  Batch batch{.bf16 = kBf16, .weighted = rows.importance != nullptr};
  // After this many batches, the lanes are at the same columns again.
  const size_t row_blocks = rows.length / Format::kWeights;
  const size_t period = row_blocks / std::gcd(row_blocks, kLanes);
  const bool shares_roots = batch.weighted && Format::kWeights == 256 && period < blocks / kLanes;
  const auto roots = shares_roots ? std::make_unique_for_overwrite<SharedRoots[]>(period) : nullptr;
  size_t column = 0;
  for (size_t first = 0; first < blocks; first += kLanes) {
    const auto aim = [&](size_t lane, size_t block) {
      batch.weights[lane] = reinterpret_cast<const uint8_t*>(rows.weights) + block * kSourceBytes;
      batch.out[lane] = reinterpret_cast<uint8_t*>(out) + block * Format::kBytes;
    };
    if (first + kLanes <= blocks) {
      for (size_t lane = 0; lane < kLanes; ++lane) aim(lane, first + lane);
    } else {
      for (size_t lane = 0; lane < kLanes; ++lane) aim(lane, std::min(first + lane, blocks - 1));
    }
    for (size_t lane = 0; batch.weighted && lane < kLanes; ++lane) {
      batch.importance[lane] = reinterpret_cast<const uint8_t*>(rows.importance + column);
      if (first + lane + 1 < blocks) column = column + Format::kWeights == rows.length ? 0 : column + Format::kWeights;
    }
    if constexpr (kBf16) {
      if constexpr (Format::kWeights < 256) {
        for (const uint8_t* block : batch.weights) {
          for (size_t i = 0; i < kSourceBytes; i += kCacheLine) __builtin_prefetch(block + kPrefetchDistance + i);
        }
      }
      if (!bf16_fits(batch.weights[0], std::min(kLanes, blocks - first) * kSourceBytes, largest_weight(Format::kType)))
        return false;
    }
    if constexpr (Format::kWeights == 256) {
      for (size_t i = 0; i < kLanes * Format::kBytes; i += kCacheLine) __builtin_prefetch(batch.out[0] + i, 1);
    }
    batch.roots = roots && first + kLanes <= blocks ? &roots[first / kLanes % period] : nullptr;
    Format::encode(batch);
    if (batch.roots != nullptr) batch.roots->is_filled = true;
  }
  return true;
}

template <class Format>
void dequantize_blocks(const std::byte* blocks, size_t count, float* out) {
  for (size_t block = 0; block < count / Format::kWeights; ++block) {
    Format::decode(reinterpret_cast<const uint8_t*>(blocks) + block * Format::kBytes, out + block * Format::kWeights);
  }
}

template <class Format>
void quantize_floats(const Rows& rows, std::byte* out) {
  quantize_batches<Format>(rows, out);
}

// A format is a struct with kType, kWeights and kBytes, encode() for a batch and decode() for a block.
template <class... Formats>
std::span<const Codec> codecs_of() {
  static constexpr Codec kCodecs[] = {
      {Formats::kType, quantize_floats<Formats>, dequantize_blocks<Formats>, quantize_batches<Formats, std::byte>}...};
  return kCodecs;
}

}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
