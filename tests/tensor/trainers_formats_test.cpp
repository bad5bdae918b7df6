// bitsandbytes, AWQ, AutoRound and MLX, against their formulas. scripts/check-trainers holds them against the
// libraries.

#include <gmock/gmock.h>

#include <random>

#include "tensor/schemes/prequantized.h"
#include "tensor/separate_scales.h"
#include "tests/simd/targets.h"
#include "tests/support/view_values.h"
#include "tests/tensor/checkpoints.h"

namespace togguf::test {
namespace {

using io::Dtype;
using testing::HasSubstr;

std::vector<uint8_t> drawn_codes(size_t count, uint32_t bits, uint32_t seed = 0) {
  std::mt19937 random(count + bits + seed);
  std::vector<uint8_t> codes(count);
  for (uint8_t& code : codes) code = random() % (1U << bits);
  return codes;
}

// Exact in BF16 and F16.
std::vector<float> drawn_floats(size_t count, uint32_t seed = 0) {
  std::vector<float> floats;
  for (const uint8_t code : drawn_codes(count, 7, seed)) floats.push_back((static_cast<float>(code) - 40.5F) / 64);
  return floats;
}

// Lowest bits first. Code i of the stream is codes[place(i)].
template <typename Place = std::identity>
std::string bit_stream(const std::vector<uint8_t>& codes, uint32_t bits, const Place& place = {}) {
  std::string bytes(divide_up(codes.size() * bits, 8), '\0');
  for (size_t bit = 0; bit < codes.size() * bits; ++bit) {
    bytes[bit / 8] = static_cast<char>(bytes[bit / 8] | (codes[place(bit / bits)] >> bit % bits & 1) << bit % 8);
  }
  return bytes;
}

struct FourBitSample {
  std::vector<Weight> stored;
  std::vector<float> values;
};

FourBitSample bitsandbytes_sample(uint64_t rows, uint64_t columns, uint64_t block, bool twice) {
  const uint64_t count = rows * columns;
  const uint64_t blocks = divide_up(count, block);
  const std::vector<uint8_t> codes = drawn_codes(round_up(count, 2), 4);
  const std::vector<float> levels = drawn_floats(16, 1);
  const std::string state = fmt::format(R"({{"blocksize": {}, "shape": [{}, {}]{}}})", block, rows, columns,
                                        twice ? R"(, "nested_blocksize": 16, "nested_offset": 0.25)" : "");
  FourBitSample sample = {
      {{"w.weight", Dtype::U8, {codes.size() / 2, 1}, bit_stream(codes, 4, [](size_t i) { return i ^ 1; })},
       {"w.weight.quant_state.bitsandbytes__nf4", Dtype::U8, {state.size()}, state},
       weight("w.weight.quant_map", {16}, levels)}};
  std::vector<float> scales = drawn_floats(blocks);
  if (twice) {
    const std::vector<uint8_t> scale_codes = drawn_codes(blocks, 8);
    const std::vector<float> scale_levels = drawn_floats(256, 2);
    const std::vector<float> outer = drawn_floats(divide_up(blocks, 16), 3);
    for (size_t i = 0; i < blocks; ++i) scales[i] = scale_levels[scale_codes[i]] * outer[i / 16] + 0.25F;
    sample.stored.push_back(raw_weight("w.weight.absmax", Dtype::U8, {blocks}, scale_codes));
    sample.stored.push_back(weight("w.weight.nested_quant_map", {256}, scale_levels));
    sample.stored.push_back(weight("w.weight.nested_absmax", {outer.size()}, outer));
  } else {
    sample.stored.push_back(weight("w.weight.absmax", {blocks}, scales));
  }
  for (size_t i = 0; i < count; ++i) sample.values.push_back(levels[codes[i]] * scales[i / block]);
  return sample;
}

TEST(Bitsandbytes, FourBitBlocksRunAcrossRowsWithOrWithoutQuantizedScalesOrAConfig) {
  const Scratch scratch;
  for (const bool twice : {false, true}) {
    for (const auto& [rows, columns, block] : {std::array<uint64_t, 3>{40, 64, 64}, {37, 75, 32}, {9, 48, 256}}) {
      const FourBitSample sample = bitsandbytes_sample(rows, columns, block, twice);
      const Views views = joined(scratch, sample.stored, twice ? R"({"quant_method": "bitsandbytes"})" : "");
      EXPECT_EQ(views.size(), 1);
      expect_values_through_views(views.at("w.weight"), sample.values);
    }
  }
}

TEST(Bitsandbytes, CodesMayBeDeclaredAsFloats) {
  FourBitSample sample = bitsandbytes_sample(8, 64, 64, true);
  sample.stored[0].dtype = Dtype::BF16;
  sample.stored[0].shape[0] /= 2;
  const Scratch scratch;
  EXPECT_EQ(view_values(joined(scratch, sample.stored).at("w.weight")), sample.values);
}

TEST(Bitsandbytes, ACompanionThatIsMissingOrShortIsNamed) {
  const Scratch scratch;
  const std::vector<Weight> sound = bitsandbytes_sample(40, 64, 64, true).stored;
  const auto refusal = [&](const std::vector<Weight>& stored) { return error_of([&] { joined(scratch, stored); }); };
  for (size_t i = 0; i < sound.size(); ++i) {
    std::vector<Weight> stored = sound;
    --stored[i].shape[0];
    stored[i].bytes.resize(stored[i].shape[0] * size_of(stored[i].dtype));
    EXPECT_THAT(refusal(stored), HasSubstr(sound[i].name));
    stored.erase(stored.begin() + static_cast<ptrdiff_t>(i));
    if (i == 0) continue;
    EXPECT_THAT(refusal(stored), testing::ContainsRegex("is missing|were not saved")) << sound[i].name;
  }
}

TEST(Bitsandbytes, Int8RowsAreScaledByTheirPeakOver127UnlessTiled) {
  const std::vector<uint8_t> codes = drawn_codes(size_t{6} * 70, 8);
  const std::vector<float> peaks = drawn_floats(6);
  std::vector<float> expected;
  expected.reserve(codes.size());
  for (size_t i = 0; i < codes.size(); ++i) {
    expected.push_back(static_cast<float>(static_cast<int8_t>(codes[i])) * (peaks[i / 70] * (1.0F / 127)));
  }
  std::vector<Weight> stored = {raw_weight("w.weight", Dtype::I8, {6, 70}, codes),
                                weight("w.SCB", {6}, peaks),
                                {"w.weight_format", Dtype::U8, {}, std::string(1, '\0')}};
  const Scratch scratch;
  const Views views = joined(scratch, stored, R"({"load_in_8bit": true})");
  EXPECT_EQ(views.size(), 1);
  expect_values_through_views(views.at("w.weight"), expected);
  stored[2].bytes = "\3";
  EXPECT_THAT(error_of([&] { joined(scratch, stored); }), HasSubstr("tiled"));
}

// [inputs, outputs] codes under groups of inputs.
struct GroupedMatrix {
  static constexpr uint64_t kInputs = 160;
  static constexpr uint64_t kOutputs = 96;

  GroupedMatrix(uint32_t bits, uint64_t group_size)
      : groups(divide_up(kInputs, group_size)),
        codes(drawn_codes(kInputs * kOutputs, bits)),
        zeros(drawn_codes(groups * kOutputs, bits)),
        scales(drawn_floats(groups * kOutputs)) {
    for (size_t output = 0; output < kOutputs; ++output) {
      for (size_t input = 0; input < kInputs; ++input) {
        const size_t at = input / group_size * kOutputs + output;
        values.push_back(static_cast<float>(codes[input * kOutputs + output] - zeros[at]) * scales[at]);
      }
    }
  }

  uint64_t groups;
  std::vector<uint8_t> codes;
  std::vector<uint8_t> zeros;
  std::vector<float> scales;
  std::vector<float> values;  // [outputs, inputs]
};

TEST(Awq, WordsHoldEvenOutputsFirstWhoeverPackedThem) {
  const auto place = [](size_t i) { return i / 8 * 8 + i % 4 * 2 + i % 8 / 4; };
  const std::pair<uint64_t, const char*> cases[] = {
      {32, R"({"quant_method": "awq", "bits": 4, "group_size": 32, "version": "GEMM"})"},
      {128, R"({"quant_method": "awq"})"},
      {160, R"({"quant_method": "auto-round", "packing_format": "auto_round:auto_awq", "bits": 4, "group_size": -1})"}};
  for (const auto& [group_size, scheme] : cases) {
    const GroupedMatrix matrix(4, group_size);
    const Scratch scratch;
    const Views views = joined(scratch,
                               {{"w.qweight", Dtype::I32, {160, 12}, bit_stream(matrix.codes, 4, place)},
                                {"w.qzeros", Dtype::I32, {matrix.groups, 12}, bit_stream(matrix.zeros, 4, place)},
                                weight("w.scales", {matrix.groups, 96}, matrix.scales, Dtype::F16)},
                               scheme);
    expect_values_through_views(views.at("w.weight"), matrix.values);
  }
}

TEST(AutoRound, ThePackingSaysWhetherZeroPointsAreLessOneAndAModuleMayHaveThreeBits) {
  for (const bool less_one : {false, true}) {
    const GroupedMatrix matrix(3, 32);
    const std::string columns = bit_stream(matrix.codes, 3, [](size_t i) { return i % 160 * 96 + i / 160; });
    std::string words;
    for (size_t i = 0; i < size_t{15} * 96; ++i) words += columns.substr((i % 96 * 15 + i / 96) * 4, 4);
    std::vector<uint8_t> zeros = matrix.zeros;
    for (uint8_t& zero : zeros) zero -= less_one ? 1 : 0;
    const Scratch scratch;
    const Views views = joined(scratch,
                               {{"w.qweight", Dtype::I32, {15, 96}, words},
                                {"w.qzeros", Dtype::I32, {5, 9}, bit_stream(zeros, 3)},
                                weight("w.scales", {5, 96}, matrix.scales, Dtype::F16)},
                               fmt::format(R"({{"quant_method": "auto-round", "packing_format": "{}", "bits": 4,
                                   "group_size": 128, "extra_config": {{"v": {{"bits": 16}},
                                   "w": {{"bits": 3, "group_size": 32}}}}}})",
                                           less_one ? "auto_round:auto_gptq" : "auto_round"));
    expect_values_through_views(views.at("w.weight"), matrix.values);
  }
}

TEST(Mlx, AffineCodesOfEveryWidthAreOneStreamOfBitsAndAModuleMayHaveItsOwn) {
  for (uint32_t bits = 1; bits <= 8; ++bits) {
    const uint64_t group = bits % 2 == 0 ? 64 : 32;
    const std::vector<uint8_t> codes = drawn_codes(size_t{2} * 5 * 128, bits);
    const std::vector<float> scales = drawn_floats(codes.size() / group);
    const std::vector<float> biases = drawn_floats(codes.size() / group, 1);
    std::vector<float> expected;
    expected.reserve(codes.size());
    for (size_t i = 0; i < codes.size(); ++i) {
      expected.push_back(static_cast<float>(codes[i]) * scales[i / group] + biases[i / group]);
    }
    const Scratch scratch;
    const Views views =
        joined(scratch,
               {{"w.weight", Dtype::U32, {2, 5, uint64_t{4} * bits}, bit_stream(codes, bits)},
                weight("w.scales", {2, 5, 128 / group}, scales, Dtype::BF16),
                weight("w.biases", {2, 5, 128 / group}, biases, Dtype::F16)},
               fmt::format(R"({{"mode": "mxfp4", "bits": 4, "group_size": 32, "w": {{"bits": {}, "group_size": {}}}}})",
                           bits, group));
    EXPECT_EQ(views.size(), 1);
    expect_values_through_views(views.at("w.weight"), expected);
  }
}

TEST(Mlx, SmallFloatsHaveScalesOfOneByte) {
  const struct {
    std::string mode;
    uint32_t bits;
    uint64_t group;
    std::optional<TensorType> released;
  } cases[] = {{"mxfp4", 4, 32, TensorType::MXFP4}, {"mxfp8", 8, 32, TensorType::F8_E4M3}, {"nvfp4", 4, 16, {}}};
  for (const auto& [mode, bits, group, released] : cases) {
    std::vector<uint8_t> codes = drawn_codes(size_t{6} * 64, bits);
    for (uint8_t& code : codes) code = code % 128 == 127 ? 0 : code;  // no NaN
    std::vector<uint8_t> scales = drawn_codes(codes.size() / group, 4);
    for (uint8_t& scale : scales) scale += 100;
    std::vector<float> expected;
    for (size_t i = 0; i < codes.size(); ++i) {
      const int scale = scales[i / group];
      expected.push_back((bits == 4 ? small_float(codes[i], 2, 1) : small_float(codes[i], 4, 3)) *
                         (mode == "nvfp4" ? small_float(scale, 4, 3) : std::ldexp(1.0F, scale - 127)));
    }
    const Scratch scratch;
    const View view = joined(scratch,
                             {{"w.weight", Dtype::U32, {6, uint64_t{2} * bits}, bit_stream(codes, bits)},
                              raw_weight("w.scales", Dtype::U8, {6, 64 / group}, scales)},
                             fmt::format(R"({{"mode": "{}", "bits": {}, "group_size": {}}})", mode, bits, group))
                          .at("w.weight");
    expect_values_through_views(view, expected);
    EXPECT_EQ(released_type(*view.pieces()[0].source), released);
  }
}

TEST(StaleConfig, IsIgnoredOverFloatsUnlessItSaysThatTheyAreRotatedOrRoundedLater) {
  const Scratch scratch;
  const auto refusal = [&](std::string_view scheme) {
    return error_of([&] { joined(scratch, {weight("w.weight", {1, 2}, {1, 2})}, scheme); });
  };
  EXPECT_EQ(refusal(R"({"quant_method": "hqq"})"), "");
  EXPECT_EQ(refusal(R"({"quant_method": "awq", "version": "gemv"})"), "");
  EXPECT_THAT(refusal(R"({"quant_method": "bitnet"})"), HasSubstr("bitnet"));
  EXPECT_THAT(refusal(R"({"quant_method": "compressed-tensors", "transform_config": {"a": 1}})"), HasSubstr("rotated"));
}

}  // namespace
}  // namespace togguf::test
