// What holds for every type.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <random>
#include <stdexcept>

#include "tests/quant/kernels/samples.h"

namespace togguf::quant::testing {
namespace {

constexpr float kLargestBf16 = 65280;  // below kLargestWeight

class EveryType : public ::testing::TestWithParam<TensorType> {};

INSTANTIATE_TEST_SUITE_P(Codec, EveryType, ::testing::ValuesIn(quantized_types()),
                         [](const auto& type) { return std::string(name_of(type.param)); });

// Blocks of 256: zeros of both signs, constants, one outlier, one sign only, and magnitudes from subnormal to the
// limit.
Values awkward_blocks() {
  Values weights;
  const auto add = [&](const auto& change) {
    Values block = bell_weights(256, weights.size());
    for (size_t i = 0; i < block.size(); ++i) weights.push_back(change(block[i], i));
  };
  add([](float weight, size_t) { return weight * 0.0F; });
  for (const float size : {0x1p-140F, 0x1p-120F, 0x1p-60F, 0x1p-20F, 1.0F, kLargestWeight}) {
    add([&](float weight, size_t) { return std::clamp(weight * 16, -1.0F, 1.0F) * size; });
    for (const float constant : {size, -size}) {
      add([&](float, size_t) { return constant; });
      add([&](float, size_t i) { return i == 77 ? constant : 0.0F; });
      add([&](float weight, size_t i) { return i == 200 ? constant : weight; });
      add([&](float weight, size_t) { return constant * (1 - std::abs(weight)); });
      add([&](float weight, size_t i) { return i < 32 ? constant : weight * 0x1p-10F; });
    }
    add([&](float weight, size_t) { return std::copysign(size, weight); });
  }
  return weights;
}

std::vector<Values> awkward_importances() {
  constexpr float kHuge = std::numeric_limits<float>::max();
  Values partly_zero = skewed_importance(256, 1);
  Values extremes = partly_zero;
  for (size_t i = 0; i < 256; ++i) {
    if (i < 64 || i % 3 == 0) partly_zero[i] = 0;
    extremes[i] = i % 37 == 0 ? kHuge : 0x1p-140F;
  }
  return {{}, Values(256, 0), Values(256, kHuge), Values(256, 0x1p-149F), partly_zero, extremes};
}

TEST_P(EveryType, AwkwardBlocksAndImportanceStayFiniteAndBounded) {
  const Values weights = awkward_blocks();
  on_every_target([&](bool) {
    for (const Values& importance : awkward_importances()) {
      const Values decoded = decode(GetParam(), encode(GetParam(), weights, importance));
      for (size_t first = 0; first < weights.size(); first += 256) {
        float largest = 0;
        for (size_t i = first; i < first + 256; ++i) largest = std::max(largest, std::abs(weights[i]));
        const auto bounded = [&](float value) { return std::abs(value) <= 4 * largest + 1e-4F; };
        ASSERT_TRUE(std::all_of(&decoded[first], &decoded[first] + 256, bounded)) << "block " << first / 256;
      }
    }
  });
}

TEST_P(EveryType, ZerosStayZero) {
  const Values zeros(256);
  on_every_target([&](bool) {
    EXPECT_EQ(decode(GetParam(), encode(GetParam(), zeros)), zeros);
    EXPECT_EQ(decode(GetParam(), encode(GetParam(), zeros, skewed_importance(256, 1))), zeros);
  });
}

TEST_P(EveryType, EveryTargetWithFmaGivesTheSameBytes) {
  Values weights = awkward_blocks();
  const Values ordinary = bell_weights(4096, 2);
  weights.insert(weights.end(), ordinary.begin(), ordinary.end());
  for (const Values& importance : awkward_importances()) {
    const Bytes expected = encode(GetParam(), weights, importance);
    const Values expected_values = decode(GetParam(), expected);
    on_every_target([&](bool fused) {
      EXPECT_TRUE(!fused || encode(GetParam(), weights, importance) == expected);
      EXPECT_TRUE(decode(GetParam(), expected) == expected_values);
    });
  }
}

TEST_P(EveryType, RowsGetTheSameBytesHoweverTheyAreGrouped) {
  constexpr size_t kRows = 19;
  for (const size_t blocks_per_row : {1, 3}) {
    const size_t length = blocks_per_row * layout_of(GetParam()).block_weights;
    const Values weights = bell_weights(kRows * length, 3);
    for (const Values& importance : {Values(), skewed_importance(length, 4)}) {
      on_every_target([&](bool) {
        const Bytes together = encode(GetParam(), weights, importance);
        for (const size_t group : {1, 5, 16}) {
          Bytes apart;
          for (size_t row = 0; row < kRows; row += group) {
            const Values part(weights.data() + row * length, weights.data() + std::min(row + group, kRows) * length);
            const Bytes bytes = encode(GetParam(), part, importance);
            apart.insert(apart.end(), bytes.begin(), bytes.end());
          }
          EXPECT_TRUE(apart == together) << group << " rows a call, of " << length;
        }
      });
    }
  }
}

TEST_P(EveryType, Bf16GivesTheBytesOfItsFloats) {
  Values wide = awkward_blocks();
  const float largest = std::min(kLargestBf16, largest_weight(GetParam()));
  for (float& weight : wide) weight = std::clamp(weight, -largest, largest);
  const Values ordinary = bell_weights(4096, 5);
  wide.insert(wide.end(), ordinary.begin(), ordinary.end());
  Bytes stored = encode(TensorType::BF16, wide);
  const Values weights = decode(TensorType::BF16, stored);
  stored.insert(stored.begin(), std::byte{});  // at an odd address
  for (const Values& importance : {Values(), skewed_importance(256, 6)}) {
    on_every_target([&](bool) {
      const Bytes expected = encode(GetParam(), weights, importance);
      Bytes blocks(expected.size());
      const Bf16Rows rows{&stored[1], weights.size() / 256, 256, importance.empty() ? nullptr : importance.data()};
      EXPECT_TRUE(quantize_bf16(GetParam(), rows, blocks.data()));
      EXPECT_TRUE(blocks == expected);
    });
  }
}

TEST_P(EveryType, Bf16ThatDoesNotFitIsFoundWhereverItIs) {
  const size_t length = layout_of(GetParam()).block_weights;
  constexpr size_t kRows = 19;
  Bytes blocks(byte_size(GetParam(), kRows * length));
  std::mt19937 random(7);
  const float next_bf16 = std::bit_cast<float>((std::bit_cast<uint32_t>(largest_weight(GetParam())) | 0xFFFF) + 1);
  on_every_target([&](bool) {
    for (const float unfit : {NAN, -NAN, INFINITY, -INFINITY, next_bf16, -next_bf16}) {
      for (const size_t place : {size_t{0}, random() % (kRows * length), kRows * length - 1}) {
        Values weights(kRows * length);
        weights[place] = unfit;
        const Bytes stored = encode(TensorType::BF16, weights);
        EXPECT_FALSE(quantize_bf16(GetParam(), {stored.data(), kRows, length}, blocks.data())) << unfit << place;
      }
    }
  });
}

TEST(Codec, FloatTypesKeepWhatTheyCanHold) {
  const Values weights = {0, 1, -2.5F, 0x1p-14F, 49152};
  for (const TensorType type : {TensorType::F32, TensorType::F16, TensorType::BF16}) {
    EXPECT_EQ(decode(type, encode(type, weights)), weights) << name_of(type);
  }
}

TEST(Codec, TypeWithoutOneIsRefused) {
  EXPECT_FALSE(has_codec(TensorType::I32));
  EXPECT_THROW(quantize(TensorType::I32, {}, nullptr), std::invalid_argument);
}

}  // namespace
}  // namespace togguf::quant::testing
