#include "tensor/schemes/prequantized.h"

#include <gmock/gmock.h>

#include <cstring>
#include <random>

#include "quant/codec.h"
#include "tests/simd/targets.h"
#include "tests/support/view_values.h"
#include "tests/tensor/checkpoints.h"

namespace togguf::test {
namespace {

using io::Dtype;

std::vector<uint8_t> random_codes(size_t count, uint32_t limit) {
  std::mt19937 random(count + limit);
  std::vector<uint8_t> codes(count);
  for (uint8_t& code : codes) code = random() % limit;
  return codes;
}

// Exact in BF16 and F16, and of either sign.
std::vector<float> random_scales(size_t count) {
  std::vector<float> scales;
  for (const uint8_t code : random_codes(count, 255)) scales.push_back((static_cast<float>(code) - 99.5F) / 64);
  for (float& scale : scales) scale = std::bit_cast<float>(std::bit_cast<uint32_t>(scale) & 0xFFFF0000);
  return scales;
}

// Packs a matrix into 32-bit words along axis 0 or 1.
Weight packed_weight(std::string name, const std::vector<uint8_t>& codes, const Shape& shape, uint32_t bits, int axis) {
  const uint32_t per_word = 32 / bits;
  Shape packed = shape;
  packed[axis] = divide_up(shape[axis], per_word);
  std::vector<uint32_t> words(element_count(packed));
  for (size_t i = 0; i < codes.size(); ++i) {
    uint64_t at[] = {i / shape[1], i % shape[1]};
    const uint64_t shift = at[axis] % per_word * bits;
    at[axis] /= per_word;
    words[at[0] * packed[1] + at[1]] |= uint32_t{codes[i]} << shift;
  }
  return raw_weight(std::move(name), Dtype::I32, packed, words);
}

std::vector<int32_t> column_groups(size_t columns, size_t size, bool shuffled) {
  std::vector<int32_t> groups(columns);
  for (size_t i = 0; i < columns; ++i) groups[i] = static_cast<int32_t>(i / size);
  if (shuffled) std::shuffle(groups.begin(), groups.end(), std::mt19937(columns));
  return groups;
}

// What the blocks that move() gives decode to, and how many scales it rounded.
std::pair<std::vector<float>, uint64_t> moved_values(const View& view, TensorType type) {
  const Piece& piece = view.pieces().at(0);
  EXPECT_TRUE(moves_unchanged(piece, type));
  std::vector<std::byte> blocks(byte_size(type, piece.size()));
  uint64_t rounded = LoadedPiece(piece, 0, 32).reader().move(0, 32, blocks.data());
  rounded += LoadedPiece(piece, 32, piece.size()).reader().move(32, piece.size() - 32, &blocks[byte_size(type, 32)]);
  std::vector<float> values(piece.size());
  quant::dequantize(type, blocks.data(), values.size(), values.data());
  return {values, rounded};
}

TEST(Prequantized, Fp8ScalesCoverBlocksChannelsExpertsOrTheTensor) {
  const std::string plain = R"({"quant_method": "fp8"})";
  const std::string blocks = R"({"quant_method": "fp8", "weight_block_size": [4, 16]})";
  const std::string fbgemm = R"({"quant_method": "fbgemm_fp8"})";
  const std::string channels =
      compressed_scheme("float-quantized", R"("type": "float", "num_bits": 8, "strategy": "channel")");
  const std::string whole =
      compressed_scheme("naive-quantized", R"("type": "float", "num_bits": 8, "strategy": "tensor")");
  const auto modelopt = [](std::string_view algorithm) {
    return fmt::format(R"({{"quant_method": "modelopt", "quant_algo": "{}"}})", algorithm);
  };
  const struct {
    std::string scheme, scale_name;
    Shape shape, scale_shape, block;  // a block is [experts, rows, columns]
  } cases[] = {
      {blocks, "w.weight_scale_inv", {10, 40}, {3, 3}, {1, 4, 16}},
      {blocks, "w.weight_scale_inv", {3, 10, 40}, {3, 3, 3}, {1, 4, 16}},
      {plain, "w.weight_scale_inv", {3, 10, 40}, {}, {3, 10, 40}},
      {plain, "w.weight_scale_inv", {3, 10, 40}, {3}, {1, 10, 40}},
      {"", "w.qscale_weight", {10, 40}, {1}, {1, 10, 40}},
      {channels, "w.weight_scale", {10, 40}, {10, 1}, {1, 1, 40}},
      {channels, "w.weight_scale", {10, 40}, {10}, {1, 1, 40}},
      {whole, "w.weight_scale", {10, 40}, {1}, {1, 10, 40}},
      {compressed_scheme("float-quantized", R"("type": "float", "num_bits": 8)"),
       "w.weight_scale",
       {10, 40},
       {},
       {1, 10, 40}},
      {modelopt("FP8"), "w.weight_scale", {10, 40}, {}, {1, 10, 40}},
      {R"({"quant_algo": "FP8"})", "w.weight_weight_scale", {3, 10, 40}, {3}, {1, 10, 40}},
      {modelopt("FP8_PER_CHANNEL_PER_TOKEN"), "w.weight_scale", {10, 40}, {10}, {1, 1, 40}},
      {modelopt("FP8_PER_CHANNEL_PER_TOKEN"), "w.weight_weight_scale", {3, 10, 40}, {3, 40}, {1, 10, 1}},
      {modelopt("FP8_PB_WO"), "w.weight_scale", {130, 256}, {2, 1, 2, 1}, {1, 128, 128}},
      {fbgemm, "w.weight_scale", {2, 10, 40}, {2, 1, 40}, {1, 10, 1}},
      {fbgemm, "w.weight_scale", {2, 10, 10}, {2, 10, 1}, {1, 10, 1}},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(to_string(c.shape) + to_string(c.scale_shape));
    const Scratch scratch;
    const uint64_t rows = matrix_rows(c.shape);
    const uint64_t columns = row_length(c.shape);
    const std::vector<uint8_t> codes = random_codes(element_count(c.shape), 0x7F);
    const std::vector<float> scales = random_scales(element_count(c.scale_shape));
    std::vector<float> expected(codes.size());
    for (size_t i = 0; i < codes.size(); ++i) {
      const uint64_t row =
          i / columns / rows / c.block[0] * divide_up(rows, c.block[1]) + i / columns % rows / c.block[1];
      expected[i] =
          small_float(codes[i], 4, 3) * scales[row * divide_up(columns, c.block[2]) + i % columns / c.block[2]];
    }
    const Views views = joined(scratch,
                               {raw_weight("w.weight", Dtype::F8_E4M3, c.shape, codes),
                                weight(c.scale_name, c.scale_shape, scales, rows == columns ? Dtype::BF16 : Dtype::F32),
                                weight("w.input_scale", {}, {1}), weight("up_proj_input_scale", {}, {1}),
                                weight("self_attn.k_scale", {}, {1})},
                               c.scheme);
    EXPECT_EQ(views.size(), 1);
    expect_values_through_views(views.at("w.weight"), expected);
  }
}

TEST(Prequantized, E5m2AndInt8TakeScalesThatArePowersOfTwo) {
  const Scratch scratch;
  const std::vector<uint8_t> codes = {0x3C, 0xC2};
  const Weight scales = raw_weight<uint8_t>("w.weight_scale", Dtype::F8_E8M0, {2, 1}, {0, 129});
  const auto decoded = [&](Dtype dtype, std::string_view scheme) {
    return view_values(joined(scratch, {raw_weight("w.weight", dtype, {2, 1}, codes), scales}, scheme).at("w.weight"));
  };
  EXPECT_THAT(decoded(Dtype::F8_E5M2, ""), testing::ElementsAre(0x1p-127F, -12));
  EXPECT_THAT(
      decoded(Dtype::I8, compressed_scheme("int-quantized", R"("type": "int", "num_bits": 8, "strategy": "channel")")),
      testing::ElementsAre(60 * 0x1p-127F, -62 * 4));
}

TEST(Prequantized, PackedIntegersTakeZeroPointsGroupOrderAndPadding) {
  const struct {
    uint32_t bits;
    uint64_t columns, group;
    bool symmetric, shuffled;
    bool unpacked_zeros = false;  // as compressed-tensors 0.9 saves them
  } cases[] = {{4, 96, 32, true, false},        {4, 96, 32, false, true},       {4, 37, 16, false, false},
               {2, 64, 16, false, false},       {8, 64, 32, true, true},        {8, 58, 32, false, false},
               {4, 96, 32, false, false, true}, {8, 64, 32, false, false, true}};
  for (const auto& c : cases) {
    const Scratch scratch;
    constexpr uint64_t kRows = 19;
    const uint64_t groups = divide_up(c.columns, c.group);
    const std::vector<uint8_t> codes = random_codes(kRows * c.columns, 1 << c.bits);
    const std::vector<uint8_t> zeros = random_codes(kRows * groups, 1 << c.bits);
    const std::vector<float> scales = random_scales(kRows * groups);
    const std::vector<int32_t> order = column_groups(c.columns, c.group, c.shuffled);
    std::vector<float> expected(codes.size());
    for (size_t i = 0; i < codes.size(); ++i) {
      const size_t at = i / c.columns * groups + order[i % c.columns];
      expected[i] = static_cast<float>(codes[i] - (c.symmetric ? 1 << (c.bits - 1) : zeros[at])) * scales[at];
    }
    std::vector<Weight> weights = {packed_weight("w.weight_packed", codes, {kRows, c.columns}, c.bits, 1),
                                   packed_weight("w.weight_zero_point", zeros, {kRows, groups}, c.bits, 0),
                                   weight("w.weight_scale", {kRows, groups}, scales, Dtype::BF16),
                                   raw_weight<uint64_t>("w.weight_shape", Dtype::I64, {2}, {kRows, c.columns})};
    if (c.unpacked_zeros) {
      std::vector<int8_t> signed_zeros(zeros.size());
      std::ranges::transform(zeros, signed_zeros.begin(), [&](int code) { return code - (1 << (c.bits - 1)); });
      weights[1] = raw_weight("w.weight_zero_point", Dtype::I8, {kRows, groups}, signed_zeros);
    }
    if (c.shuffled) weights.push_back(raw_weight("w.weight_g_idx", Dtype::I32, {c.columns}, order));
    const std::string settings =
        fmt::format(R"("type": "int", "num_bits": {}, "strategy": "group", "group_size": {}, "symmetric": {})", c.bits,
                    c.group, c.symmetric);
    const Views views = joined(scratch, weights, compressed_scheme("pack-quantized", settings));
    EXPECT_EQ(views.size(), 1);
    expect_values_through_views(views.at("w.weight"), expected);
    EXPECT_EQ(moves_unchanged(views.at("w.weight").pieces().at(0), TensorType::Q4_0), &c == cases);
  }
}

TEST(Prequantized, SymmetricInt4MovesIntoQ40AndTellsOfScalesThatF16Lacks) {
  for (const uint64_t group : {32, 64}) {
    const Scratch scratch;
    std::vector<float> scales = random_scales(3 * 128 / group);
    const auto view = [&] {
      const std::string settings =
          fmt::format(R"("type": "int", "num_bits": 4, "strategy": "group", "group_size": {})", group);
      return joined(scratch,
                    {packed_weight("w.weight_packed", random_codes(3 * 128, 16), {3, 128}, 4, 1),
                     weight("w.weight_scale", {3, 128 / group}, scales, Dtype::BF16)},
                    compressed_scheme("pack-quantized", settings))
          .at("w.weight");
    };
    const std::vector<float> decoded = view_values(view());
    on_every_target([&] { EXPECT_THAT(moved_values(view(), TensorType::Q4_0), testing::Pair(decoded, 0)); });
    scales[3] = 0x1.FEp-20F;
    EXPECT_EQ(moved_values(view(), TensorType::Q4_0).second, group / 32);
    scales[3] = 65536;
    EXPECT_THAT(error_of([&] { moved_values(view(), TensorType::Q4_0); }),
                testing::HasSubstr("w.weight has a scale of 65536"));
  }
}

TEST(Prequantized, GptqTakesBothVersionsEveryWidthAndActOrder) {
  const struct {
    uint32_t bits;
    int group;
    bool version2, shuffled;
  } cases[] = {
      {4, 32, false, true}, {4, 32, true, false}, {2, 16, false, true}, {8, 32, false, false}, {4, -1, false, false}};
  for (const auto& c : cases) {
    const Scratch scratch;
    constexpr uint64_t kInputs = 80;
    constexpr uint64_t kOutputs = 40;
    const uint64_t group_size = c.group < 0 ? kInputs : c.group;
    const uint64_t groups = divide_up(kInputs, group_size);
    const std::vector<uint8_t> codes = random_codes(kInputs * kOutputs, 1 << c.bits);
    const std::vector<uint8_t> zeros = random_codes(groups * kOutputs, 1 << c.bits);
    const std::vector<float> scales = random_scales(groups * kOutputs);
    const std::vector<int32_t> order = column_groups(kInputs, group_size, c.shuffled);
    std::vector<float> expected;
    for (size_t output = 0; output < kOutputs; ++output) {
      for (size_t input = 0; input < kInputs; ++input) {
        const size_t at = order[input] * kOutputs + output;
        expected.push_back(static_cast<float>(codes[input * kOutputs + output] - zeros[at]) * scales[at]);
      }
    }
    std::vector<Weight> weights = {packed_weight("w.qweight", codes, {kInputs, kOutputs}, c.bits, 0),
                                   packed_weight("w.qzeros", zeros, {groups, kOutputs}, c.bits, 1),
                                   weight("w.scales", {groups, kOutputs}, scales, Dtype::F16)};
    // GPTQModel makes version 1 by taking a word of ones off each word.
    for (size_t at = 0; at < weights[1].bytes.size() && !c.version2; at += 4) {
      uint32_t word = 0;
      std::memcpy(&word, &weights[1].bytes[at], 4);
      word -= c.bits == 2 ? 0x55555555 : c.bits == 4 ? 0x11111111 : 0x01010101;
      std::memcpy(&weights[1].bytes[at], &word, 4);
    }
    weights.push_back(weight("w.bias", {kOutputs}, std::vector<float>(kOutputs, c.shuffled ? 1 : 0), Dtype::F16));
    if (!c.version2) weights.push_back(raw_weight("w.g_idx", Dtype::I32, {kInputs}, order));
    const Views views =
        joined(scratch, weights,
               fmt::format(R"({{"quant_method": "gptq", "bits": {}, "group_size": {}, "checkpoint_format": "{}"}})",
                           c.bits, c.group, c.version2 ? "gptq_v2" : "gptq"));
    EXPECT_EQ(views.size(), c.shuffled ? 2 : 1) << "only a bias of zeros is dropped";
    expect_values_through_views(views.at("w.weight"), expected);
  }
}

// Each matrix has one row of 64 codes of 3, under scales of 2.
TEST(Prequantized, InMixedPrecisionEachTensorFindsItsOwnScheme) {
  const Scratch scratch;
  const std::vector<uint8_t> codes(64, 3);
  const auto scales = [](std::string name, const Shape& shape) {
    return weight(std::move(name), shape, std::vector<float>(element_count(shape), 2));
  };
  const auto expect_all = [](const Views& views, const std::string& name, float value) {
    EXPECT_EQ(view_values(views.at(name + ".weight")), std::vector<float>(64, value)) << name;
  };

  std::vector<Weight> weights = {raw_weight("f.weight", Dtype::F8_E4M3, {1, 64}, std::vector<uint8_t>(64, 0x44)),
                                 scales("f.weight_scale", {1, 1}),
                                 packed_weight("z.weight_zero_point", {1, 1}, {1, 2}, 4, 0)};
  for (const std::string name : {"a", "b", "z"}) {
    weights.push_back(packed_weight(name + ".weight_packed", codes, {1, 64}, name == "b" ? 8 : 4, 1));
    weights.push_back(scales(name + ".weight_scale", {1, name == "b" ? 4U : 2U}));
    weights.push_back(raw_weight<int64_t>(name + ".weight_shape", Dtype::I64, {2}, {1, 64}));
  }
  // Without its weight_shape, b would pass for 128 codes of 4 bits in groups of 32.
  Views views = joined(scratch, weights, R"({"quant_method": "compressed-tensors", "format": "mixed-precision",
    "config_groups": {
      "0": {"format": "pack-quantized", "weights": {"type": "int", "num_bits": 4, "group_size": 32}},
      "1": {"format": "pack-quantized", "weights": {"type": "int", "num_bits": 8, "group_size": 16}},
      "2": {"format": "pack-quantized", "weights": {"type": "int", "num_bits": 4, "group_size": 32, "symmetric": false}},
      "3": {"format": "float-quantized", "weights": {"type": "float", "num_bits": 8, "strategy": "channel"}}}})");
  expect_all(views, "a", (3 - 8) * 2);
  expect_all(views, "b", (3 - 128) * 2);
  expect_all(views, "z", (3 - 1) * 2);
  expect_all(views, "f", 3 * 2);

  weights.clear();
  for (const std::string name : {"a", "b"}) {
    const uint32_t bits = name == "b" ? 8 : 4;
    const Shape groups = {bits / 2, 8};
    weights.push_back(packed_weight(name + ".qweight", std::vector<uint8_t>(64 * 8, 3), {64, 8}, bits, 0));
    weights.push_back(packed_weight(name + ".qzeros", std::vector<uint8_t>(element_count(groups), 0), groups, bits, 1));
    weights.push_back(scales(name + ".scales", groups));
  }
  views = joined(scratch, weights, R"({"quant_method": "gptq", "bits": 4, "group_size": 32,
      "dynamic": {"-:c": {"bits": 16}, "+:b": {"bits": 8, "group_size": 16}}})");
  for (const char* name : {"a.weight", "b.weight"}) {
    EXPECT_EQ(view_values(views.at(name)), std::vector<float>(64 * 8, (3 - 1) * 2)) << name;
  }
}

TEST(Prequantized, Mxfp4LooksLikeItsBf16TwinAndItsInterleavedRowsMoveWithoutLoss) {
  const Scratch scratch;
  const std::vector<uint8_t> bytes = random_codes(2 * 6 * 3 * 16, 256);
  std::vector<uint8_t> exponents = random_codes(2 * 6 * 3, 140);
  std::vector<float> expected(bytes.size() * 2);
  for (size_t i = 0; i < expected.size(); ++i) {
    expected[i] = std::ldexp(small_float(bytes[i / 2] >> (i % 2 * 4) & 15, 2, 1), exponents[i / 32] - 127);
  }
  const auto twin = [&] {
    return joined(scratch,
                  {raw_weight("w_blocks", Dtype::U8, {2, 6, 3, 16}, bytes),
                   raw_weight("w_scales", Dtype::U8, {2, 6, 3}, exponents)},
                  R"({"quant_method": "mxfp4"})")
        .at("w");
  };
  EXPECT_EQ(twin().shape(), (Shape{2, 96, 6}));
  expect_values_through_views(twin().transpose(1, 2), expected);

  const View up = twin().transpose(1, 2).reshape({2, 3, 2, 96}).select(2, 1);
  on_every_target([&] { EXPECT_THAT(moved_values(up, TensorType::MXFP4), testing::Pair(view_values(up), 0)); });
  exponents.back() = 255;
  EXPECT_TRUE(std::isnan(view_values(twin()).back()));
  EXPECT_THAT(error_of([&] { moved_values(up, TensorType::MXFP4); }), testing::HasSubstr("w has a scale that is NaN"));
}

}  // namespace
}  // namespace togguf::test
