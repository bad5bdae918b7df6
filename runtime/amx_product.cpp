#include "runtime/amx_product.h"

#if defined(__x86_64__) && (__clang_major__ >= 12 || __GNUC__ >= 11)
#include <cpuid.h>
#include <immintrin.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#define TOGGUF_AMX __attribute__((target("amx-tile,amx-bf16,avx512f,avx512bw,avx512bf16")))

// A tile is 16 rows of 16 words. One of weights has 32 columns of 16 rows, as the file holds them. One of inputs has a
// row for each of 16 pairs of columns and a word for each of 16 tokens. One of sums has a row for each row of weights.
namespace togguf::runtime {
namespace {

constexpr size_t kTileSide = 16;
constexpr size_t kTileWords = kTileSide * kTileSide;

struct alignas(64) TileShapes {
  uint8_t palette = 1;
  uint8_t reserved[15] = {};
  uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
  uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
};
// Static, because GCC 12 drops the stores to one on the stack.
constexpr TileShapes kTileShapes;

// Four rounds of interleaving row i with row i + 8.
TOGGUF_AMX inline void transpose(__m512i* rows) {
  const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    __m512i mixed[kTileSide];
#pragma GCC unroll 16
    for (size_t i = 0; i < kTileSide; ++i)
      mixed[i] = _mm512_permutex2var_epi32(rows[i / 2], i % 2 == 0 ? low : high, rows[i / 2 + 8]);
#pragma GCC unroll 16
    for (size_t i = 0; i < kTileSide; ++i) rows[i] = mixed[i];
  }
}

// The last token stands in for missing ones.
TOGGUF_AMX void pack_tokens(const AmxProduct& product, size_t first) {
  auto* out = reinterpret_cast<__m512i*>(product.packed + first * product.columns / 2);
  for (size_t column = 0; column < product.columns; column += kAmxUnit, out += kTileSide) {
    for (size_t i = 0; i < kTileSide; ++i) {
      const size_t row = product.input_rows[std::min(first + i, product.input_rows.size() - 1)];
      const float* in = product.inputs + row * product.columns + column;
      out[i] = reinterpret_cast<__m512i>(_mm512_cvtne2ps_pbh(_mm512_loadu_ps(in + kTileSide), _mm512_loadu_ps(in)));
    }
    transpose(out);
  }
}

// 32 rows of weights with 32 tokens.
TOGGUF_AMX void multiply_block(const AmxProduct& product, size_t row, size_t token) {
  const size_t columns = product.columns;
  const uint16_t* weights = product.weights + row * columns;
  const uint32_t* inputs = product.packed + token * columns / 2;
  _tile_zero(0);
  _tile_zero(1);
  _tile_zero(2);
  _tile_zero(3);
  for (size_t column = 0; column < columns; column += kAmxUnit, inputs += kTileWords) {
    _tile_loadd(4, weights + column, 2 * columns);
    _tile_loadd(6, inputs, 64);
    _tile_dpbf16ps(0, 4, 6);
    _tile_loadd(7, inputs + kTileSide * columns / 2, 64);
    _tile_dpbf16ps(2, 4, 7);
    _tile_loadd(5, weights + kTileSide * columns + column, 2 * columns);
    _tile_dpbf16ps(1, 5, 6);
    _tile_dpbf16ps(3, 5, 7);
  }
  __m512i sums[4][kTileSide];
  _tile_stored(0, sums[0], 64);
  _tile_stored(1, sums[1], 64);
  _tile_stored(2, sums[2], 64);
  _tile_stored(3, sums[3], 64);
  for (__m512i* tile : sums) transpose(tile);
  for (size_t i = 0; i < std::min(kAmxUnit, product.result_rows.size() - token); ++i) {
    float* out = product.results + product.result_rows[token + i] * product.result_columns + row;
    _mm512_storeu_si512(out, sums[i / kTileSide * 2][i % kTileSide]);
    _mm512_storeu_si512(out + kTileSide, sums[i / kTileSide * 2 + 1][i % kTileSide]);
  }
}

// So many tokens at a time that their inputs stay in the second cache.
TOGGUF_AMX void multiply_rows(const AmxProduct& product, size_t first, size_t end, size_t thread, size_t threads) {
  constexpr size_t kCachedBytes = 512 << 10;
  const size_t tokens = product.input_rows.size();
  const size_t step = std::max<size_t>(1, kCachedBytes / (2 * product.columns * kAmxUnit)) * kAmxUnit;
  _tile_loadconfig(&kTileShapes);
  size_t task = 0;
  for (size_t start = 0; start < tokens; start += step) {
    for (size_t row = first; row < end; row += kAmxUnit) {
      // A last, short block moves back over the one before it, and so goes to the same thread.
      task += row + kAmxUnit <= end ? 1 : 0;
      if (task % threads != thread) continue;
      for (size_t token = start; token < std::min(start + step, tokens); token += kAmxUnit) {
        multiply_block(product, std::min(row, end - kAmxUnit), token);
      }
    }
  }
  _tile_release();
}

}  // namespace

bool has_amx() {
  constexpr unsigned kAmxBf16Bit = 1U << 22;
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int kTileData = 18;               // XFEATURE_XTILEDATA
  unsigned registers[4] = {};
  __get_cpuid_count(7, 0, registers, registers + 1, registers + 2, registers + 3);
  return (registers[3] & kAmxBf16Bit) != 0 && __builtin_cpu_supports("avx512bf16") &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

void AmxProduct::pack_inputs(size_t thread, size_t threads) const {
  const size_t padded = packed_size(2, input_rows.size());
  for (size_t first = thread * kTileSide; first < padded; first += threads * kTileSide) pack_tokens(*this, first);
}

void AmxProduct::multiply(size_t first, size_t end, size_t thread, size_t threads) const {
  multiply_rows(*this, first, end, thread, threads);
}

}  // namespace togguf::runtime
#else
namespace togguf::runtime {

bool has_amx() { return false; }
void AmxProduct::pack_inputs(size_t /*thread*/, size_t /*threads*/) const {}
void AmxProduct::multiply(size_t /*first*/, size_t /*end*/, size_t /*thread*/, size_t /*threads*/) const {}

}  // namespace togguf::runtime
#endif
