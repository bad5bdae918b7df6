#include "quant/kernels/low_bit/formats.h"

#include <hwy/base.h>

namespace togguf::quant::low_bit {
namespace {

// A block is a little-endian stream of bit fields. Each type's layout below is stated once, as a list of
// `bits(field, count, first bit of the field)`, and is run with a Packer or an Unpacker.
class Packer {
 public:
  explicit Packer(uint8_t* block) : next_(block) {}

  HWY_INLINE void operator()(unsigned field, int count, int first = 0) {
    pending_ |= (field >> first & ((1U << count) - 1)) << filled_;
    for (filled_ += count; filled_ >= 8; filled_ -= 8, pending_ >>= 8) *next_++ = static_cast<uint8_t>(pending_);
  }
  HWY_INLINE void even_signs(unsigned signs) { (*this)(signs, 7); }
  HWY_INLINE void shared_shift(const uint8_t* signs) { (*this)(signs[0], 1); }

 private:
  uint8_t* next_;
  unsigned pending_ = 0;
  int filled_ = 0;
};

class Unpacker {
 public:
  explicit Unpacker(const uint8_t* block) : next_(block) {}

  template <class Field>
  HWY_INLINE void operator()(Field& field, int count, int first = 0) {
    for (; filled_ < count; filled_ += 8) pending_ |= static_cast<unsigned>(*next_++) << filled_;
    field |= (pending_ & ((1U << count) - 1)) << first;
    pending_ >>= count;
    filled_ -= count;
  }
  HWY_INLINE void even_signs(uint8_t& signs) {
    (*this)(signs, 7);
    signs |= __builtin_parity(signs) << 7;
  }
  HWY_INLINE void shared_shift(uint8_t* signs) {
    (*this)(signs[0], 1);
    signs[1] = signs[2] = signs[3] = signs[0];
  }

 private:
  const uint8_t* next_;
  unsigned pending_ = 0;
  int filled_ = 0;
};

// Calls `visit` for 0 to `Count` - 1, `Run` at a time. A run fills whole bytes, so that its shifts are constants.
template <size_t Count, size_t Run = Count>
HWY_INLINE void each(const auto& visit) {
  for (size_t first = 0; first < Count; first += Run) {
#pragma GCC unroll 8
    for (size_t i = 0; i < Run; ++i) visit(first + i);
  }
}

HWY_INLINE void even_signs_and_scale(auto& bits, auto& fields, size_t sub_block) {
  each<4>([&](size_t i) { bits.even_signs(fields.signs[4 * sub_block + i]); });
  bits(fields.scales[sub_block], 4);
}

constexpr auto kIq1SLayout = [](auto bits, auto& fields) {
  bits(fields.d, 16);
  each<32, 1>([&](size_t group) { bits(fields.entries[group], 8); });
  each<8, 1>([&](size_t sub_block) {
    each<4>([&](size_t i) { bits(fields.entries[4 * sub_block + i], 3, 8); });
    bits(fields.scales[sub_block], 3);
    bits.shared_shift(&fields.signs[4 * sub_block]);
  });
};

constexpr auto kIq1MLayout = [](auto bits, auto& fields) {
  each<32, 1>([&](size_t group) { bits(fields.entries[group], 8); });
  each<32, 2>([&](size_t group) {
    bits(fields.entries[group], 3, 8);
    bits(fields.signs[group], 1);
  });
  each<4, 1>([&](size_t quarter) {
    each<4>([&](size_t i) { bits(fields.scales[4 * quarter + i], 3); });
    bits(fields.d, 4, 4 * quarter);
  });
};

constexpr auto kIq2XxsLayout = [](auto bits, auto& fields) {
  bits(fields.d, 16);
  each<8, 1>([&](size_t sub_block) {
    each<4>([&](size_t i) { bits(fields.entries[4 * sub_block + i], 8); });
    even_signs_and_scale(bits, fields, sub_block);
  });
};

constexpr auto kIq2XsLayout = [](auto bits, auto& fields) {
  bits(fields.d, 16);
  each<32, 1>([&](size_t group) {
    bits(fields.entries[group], 9);
    bits.even_signs(fields.signs[group]);
  });
  each<16, 2>([&](size_t sub_block) { bits(fields.scales[sub_block], 4); });
};

constexpr auto kIq2SLayout = [](auto bits, auto& fields) {
  bits(fields.d, 16);
  each<32, 1>([&](size_t group) { bits(fields.entries[group], 8); });
  each<32, 1>([&](size_t octet) { bits(fields.signs[octet], 8); });
  each<32, 4>([&](size_t group) { bits(fields.entries[group], 2, 8); });
  each<16, 2>([&](size_t sub_block) { bits(fields.scales[sub_block], 4); });
};

constexpr auto kIq3XxsLayout = [](auto bits, auto& fields) {
  bits(fields.d, 16);
  each<64, 1>([&](size_t group) { bits(fields.entries[group], 8); });
  each<8, 1>([&](size_t sub_block) { even_signs_and_scale(bits, fields, sub_block); });
};

constexpr auto kIq3SLayout = [](auto bits, auto& fields) {
  bits(fields.d, 16);
  each<64, 1>([&](size_t group) { bits(fields.entries[group], 8); });
  each<64, 8>([&](size_t group) { bits(fields.entries[group], 1, 8); });
  each<32, 1>([&](size_t octet) { bits(fields.signs[octet], 8); });
  each<8, 2>([&](size_t sub_block) { bits(fields.scales[sub_block], 4); });
};

template <const auto& Layout>
HWY_FLATTEN void pack(const Fields& fields, uint8_t* HWY_RESTRICT block) {
  Layout(Packer(block), fields);
}

template <const auto& Layout>
HWY_FLATTEN Fields unpack(const uint8_t* block) {
  Fields fields;
  Layout(Unpacker(block), fields);
  return fields;
}

template <const auto& Layout>
constexpr Format laid_out(Format format) {
  format.pack = pack<Layout>;
  format.unpack = unpack<Layout>;
  return format;
}

}  // namespace

constexpr Format kIq1S = laid_out<kIq1SLayout>(
    {.book = iq1_book, .sub_block_weights = 32, .top_scale = 7, .d_factor = 1, .signs = Signs::kSubBlockShift});
constexpr Format kIq1M = laid_out<kIq1MLayout>(
    {.book = iq1_book, .sub_block_weights = 16, .top_scale = 7, .d_factor = 1, .signs = Signs::kOctetShift});
constexpr Format kIq2Xxs = laid_out<kIq2XxsLayout>(
    {.book = iq2_xxs_book, .sub_block_weights = 32, .top_scale = 15, .d_factor = 0.125f, .signs = Signs::kEven});
constexpr Format kIq2Xs = laid_out<kIq2XsLayout>(
    {.book = iq2_xs_book, .sub_block_weights = 16, .top_scale = 15, .d_factor = 0.125f, .signs = Signs::kEven});
constexpr Format kIq2S = laid_out<kIq2SLayout>(
    {.book = iq2_s_book, .sub_block_weights = 16, .top_scale = 15, .d_factor = 0.125f, .signs = Signs::kFree});
constexpr Format kIq3Xxs = laid_out<kIq3XxsLayout>(
    {.book = iq3_xxs_book, .sub_block_weights = 32, .top_scale = 15, .d_factor = 0.25f, .signs = Signs::kEven});
constexpr Format kIq3S = laid_out<kIq3SLayout>(
    {.book = iq3_s_book, .sub_block_weights = 32, .top_scale = 15, .d_factor = 1, .signs = Signs::kFree});

}  // namespace togguf::quant::low_bit
