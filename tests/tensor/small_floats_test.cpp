#include <gmock/gmock.h>

#include <cmath>
#include <fstream>
#include <random>

#include "io/checkpoint/weights.h"
#include "quant/codec.h"
#include "tensor/schemes/prequantized.h"
#include "tests/simd/targets.h"
#include "tests/support/view_values.h"
#include "tests/tensor/checkpoints.h"

namespace togguf::test {
namespace {

using enum io::Dtype;

std::vector<uint8_t> bytes_between(size_t count, uint32_t least, uint32_t most) {
  std::mt19937 random(count + most);
  std::vector<uint8_t> bytes(count);
  for (uint8_t& byte : bytes) byte = least + random() % (most - least + 1);
  return bytes;
}

float nibble_value(const std::vector<uint8_t>& bytes, size_t index) {
  return small_float(bytes[index / 2] >> index % 2 * 4 & 15, 2, 1);
}

float power_of_two(uint8_t exponent) { return std::ldexp(1.0F, exponent - 127); }

constexpr std::string_view kBlockFp8 = R"({"quant_method": "fp8", "weight_block_size": [128, 128]})";

TEST(SmallFloats, Nvfp4GlobalScaleMultipliesForModelOptAndDividesForCompressedTensors) {
  const struct {
    std::string scheme, codes, scales, global;
    Shape shape;
    uint64_t group = 16;
    std::vector<float> globals = {0.37F};
  } cases[] = {
      {R"({"quant_method": "modelopt", "quant_algo": "NVFP4"})", "", "_scale", "_scale_2", {5, 80}},
      {"", "", "_scale", "_scale_2", {5, 80}},
      {R"({"quant_algo": "W4A8_NVFP4_FP8"})", "", "_scale", "_scale_2", {5, 96}, 32},
      {R"({"quant_algo": "NVFP4"})", "", "_weight_scale", "_weight_scale_2", {3, 5, 48}, 16, {0.37F, 11, 1e-4F}},
      {R"({"quant_algo": "NVFP4"})", "", "_scale", "_scale_2", {3, 5, 48}},
      {compressed_scheme("nvfp4-pack-quantized", R"("type": "float")"), "_packed", "_scale", "_global_scale", {5, 80}},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.scheme + to_string(c.shape));
    const Scratch scratch;
    const uint64_t count = element_count(c.shape);
    const std::vector<uint8_t> codes = bytes_between(count / 2, 0, 255);
    const std::vector<uint8_t> scales = bytes_between(count / c.group, 0, 126);
    std::vector<float> expected(count);
    for (size_t i = 0; i < count; ++i) {
      const float scale = small_float(scales[i / c.group], 4, 3);
      const float global = c.globals[i / (count / c.globals.size())];
      expected[i] = nibble_value(codes, i) * (c.codes.empty() ? scale * global : scale / global);
    }
    const auto narrower = [&](uint64_t factor) {
      Shape shape = c.shape;
      shape.back() /= factor;
      return shape;
    };
    const Views views = joined(scratch,
                               {raw_weight("w.weight" + c.scales, F8_E4M3, narrower(c.group), scales),
                                raw_weight("w.weight" + c.codes, U8, narrower(2), codes),
                                weight("w.weight" + c.global, {c.globals.size()}, c.globals),
                                weight("w.input_global_scale", {1}, {3}), weight("a.k_proj.k_bias", {}, {3})},
                               c.scheme);
    EXPECT_EQ(views.size(), 1);
    expect_values_through_views(views.at("w.weight"), expected);
  }
}

TEST(SmallFloats, ModelOptsFusedExpertsArePackedAlongTheirInputs) {
  const Scratch scratch;
  const std::vector<uint8_t> codes = bytes_between(2 * 16 * 70, 0, 255);
  const std::vector<uint8_t> scales = bytes_between(2 * 2 * 70, 0, 126);
  std::vector<float> expected;
  for (size_t row = 0; row < 64; ++row) {
    for (size_t column = 0; column < 70; ++column) {
      const float scale = small_float(scales[row / 16 * 70 + column], 4, 3) * 0.37F;
      expected.push_back(nibble_value(codes, (row / 2 * 70 + column) * 2 + row % 2) * scale);
    }
  }
  const Views views = joined(
      scratch, {raw_weight("up", U8, {2, 16, 70}, codes), raw_weight("up_weight_scale", F8_E4M3, {2, 2, 70}, scales),
                weight("up_weight_scale_2", {}, {0.37F})});
  EXPECT_EQ(views.at("up").shape(), (Shape{2, 32, 70}));
  expect_values_through_views(views.at("up"), expected);
}

TEST(SmallFloats, Mxfp4InEveryLayoutDecodesAndMovesWithoutLoss) {
  const struct {
    std::string scheme, codes_name, scales_name;
    io::Dtype codes, scales;
  } cases[] = {
      {compressed_scheme("mxfp4-pack-quantized", R"("type": "float")"), "w.weight_packed", "w.weight_scale", U8, U8},
      {std::string(kBlockFp8), "w.weight", "w.scale", I8, F8_E8M0},
      {std::string(kBlockFp8), "w.weight", "w.weight_scale_inv", I8, F8_E8M0},
      {R"({"quant_algo": "W4A8_MXFP4_FP8"})", "w.weight", "w.weight_scale", U8, U8},
  };
  const std::vector<uint8_t> codes = bytes_between(5 * 48, 0, 255);
  const std::vector<uint8_t> scales = bytes_between(5 * 3, 2, 250);
  std::vector<float> expected(5 * 96);
  for (size_t i = 0; i < expected.size(); ++i) expected[i] = nibble_value(codes, i) * power_of_two(scales[i / 32]);
  for (const auto& c : cases) {
    SCOPED_TRACE(c.scales_name);
    const Scratch scratch;
    const View view =
        joined(scratch,
               {raw_weight(c.scales_name, c.scales, {5, 3}, scales), raw_weight(c.codes_name, c.codes, {5, 48}, codes)},
               c.scheme)
            .at("w.weight");
    expect_values_through_views(view, expected);

    ASSERT_TRUE(moves_unchanged(view.pieces().at(0), TensorType::MXFP4));
    std::vector<std::byte> blocks(byte_size(TensorType::MXFP4, expected.size()));
    LoadedPiece(view.pieces()[0], 0, expected.size()).reader().move(0, expected.size(), blocks.data());
    std::vector<float> moved(expected.size());
    quant::dequantize(TensorType::MXFP4, blocks.data(), moved.size(), moved.data());
    EXPECT_EQ(moved, expected);
  }
}

TEST(SmallFloats, SafetensorsOwnFp4IsReadAsPairsOfCodes) {
  const Scratch scratch;
  std::string file = safetensors_bytes({raw_weight("w.weight", U8, {1, 16}, std::vector<uint8_t>(16, 0x22)),
                                        raw_weight<uint8_t>("w.scale", F8_E8M0, {1, 1}, {128})});
  file.replace(file.find("\"U8\""), 4, "\"F4\"");
  file.replace(file.find("16]", file.find("shape", file.find("F4"))), 2, "32");
  std::ofstream(scratch / "model.safetensors") << file;
  const Views views = logical_tensors(io::read_weights(scratch.path()), {});
  EXPECT_EQ(view_values(views.at("w.weight")), std::vector<float>(32, 2));
}

TEST(SmallFloats, Fp8TakesE8m0ScalesForBlocksOfAnySize) {
  const struct {
    std::string scheme, scales_name;
    io::Dtype dtype;
    uint64_t block_rows, block_columns;
  } cases[] = {
      {R"({"quant_method": "mxfp8", "weight_block_size": [1, 32]})", "w.weight_scale_inv", U8, 1, 32},
      {R"({"quant_method": "modelopt", "quant_algo": "MXFP8"})", "w.weight_scale", U8, 1, 32},
      {compressed_scheme("mxfp8-quantized", R"("type": "float", "num_bits": 8, "group_size": 32)"), "w.weight_scale",
       U8, 1, 32},
      {std::string(kBlockFp8), "w.scale", F8_E8M0, 128, 128},
      {std::string(kBlockFp8), "w.scale", F8_E8M0, 1, 32},
      {R"({"quant_method": "fp8", "weight_block_size": [32, 32]})", "w.scale", F8_E8M0, 32, 32},
      {R"({"quant_method": "fp8", "weight_block_size": [7, 50]})", "w.scale", U8, 7, 50},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.scheme);
    const Scratch scratch;
    const Shape grid = {divide_up(35, c.block_rows), divide_up(150, c.block_columns)};
    const std::vector<uint8_t> codes = bytes_between(35 * 150, 0, 255);
    const std::vector<uint8_t> scales = bytes_between(element_count(grid), 0, 240);
    std::vector<float> expected(codes.size());
    for (size_t i = 0; i < codes.size(); ++i) {
      const float scale = power_of_two(scales[i / 150 / c.block_rows * grid[1] + i % 150 / c.block_columns]);
      expected[i] = (codes[i] & 127) == 127 ? NAN : small_float(codes[i], 4, 3) * scale;
    }
    const Views views = joined(
        scratch, {raw_weight("w.weight", F8_E4M3, {35, 150}, codes), raw_weight(c.scales_name, c.dtype, grid, scales)},
        c.scheme);
    expect_values_through_views(views.at("w.weight"), expected);
  }
}

TEST(SmallFloats, MimosBlocksStartAnewInEachShardOfRows) {
  const Scratch scratch;
  const auto stored = write_safetensors(scratch / "model.safetensors",
                                        {raw_weight("w.weight", F8_E4M3, {6, 1}, std::vector<uint8_t>(6, 0x38)),
                                         weight("w.weight_scale_inv", {4, 1}, {1, 2, 3, 4})});
  const Json config = Json::parse(R"({"model_type": "mimo_v2_flash", "num_key_value_heads": 2,
      "quantization_config": {"quant_method": "fp8", "weight_block_size": [2, 2]}})",
                                  "config.json");
  EXPECT_THAT(view_values(logical_tensors(stored, config).at("w.weight")), testing::ElementsAre(1, 1, 2, 3, 3, 4));
}

TEST(SmallFloats, TheShardsOfQwensTableShareOneScale) {
  const Scratch scratch;
  const Views views =
      joined(scratch,
             {raw_weight<uint8_t>("t.shard_0.weight", F8_E4M3, {1, 1}, {0x38}),
              raw_weight<uint8_t>("t.shard_1.weight", F8_E4M3, {1, 1}, {0x40}), weight("t.weight_scale", {1}, {3})},
             kBlockFp8);
  EXPECT_EQ(views.size(), 2);
  EXPECT_THAT(view_values(views.at("t.shard_0.weight")), testing::ElementsAre(3));
  EXPECT_THAT(view_values(views.at("t.shard_1.weight")), testing::ElementsAre(6));
}

TEST(SmallFloats, ModelOptMixesFormatsByLayerInEitherOfItsFiles) {
  const Scratch scratch;
  const std::string settings = R"({"quant_algo": "MIXED_PRECISION", "quantized_layers": {"a": {"quant_algo": "FP8"},
      "b": {"quant_algo": "W4A16_NVFP4"}, "c": {"quant_algo": "FP8_PB_WO", "group_size": 2}}})";
  const std::vector<uint8_t> ones(8, 0x38);
  const auto stored = write_safetensors(
      scratch / "model.safetensors",
      {raw_weight("a.weight", F8_E4M3, {2, 4}, ones), weight("a.weight_scale", {}, {3}),
       raw_weight("b.weight", U8, {1, 8}, std::vector<uint8_t>(8, 0x22)),
       raw_weight<uint8_t>("b.weight_scale", F8_E4M3, {1, 1}, {0x40}), weight("b.weight_scale_2", {}, {3}),
       raw_weight("c.weight", F8_E4M3, {2, 4}, ones), weight("c.weight_scale", {1, 2}, {5, 7})});
  const Json in_config = Json::parse(R"({"text_config": {"quantization_config": )" + settings + "}}", "config.json");
  const Json apart = Json::parse(R"({"quantization": )" + settings + "}", "hf_quant_config.json");
  for (const Views& views : {logical_tensors(stored, in_config), logical_tensors(stored, {}, apart)}) {
    EXPECT_THAT(view_values(views.at("a.weight")), testing::Each(3));
    EXPECT_THAT(view_values(views.at("b.weight")), testing::Each(6));
    EXPECT_THAT(view_values(views.at("c.weight")), testing::ElementsAre(5, 5, 7, 7, 5, 5, 7, 7));
  }
}

TEST(SmallFloats, ModelOptsOwnFileCountsOnlyBesideQuantizedWeights) {
  const Scratch scratch;
  const Json awq = Json::parse(R"({"quantization": {"quant_algo": "NVFP4_AWQ"}})", "hf_quant_config.json");
  EXPECT_EQ(logical_tensors(write_safetensors(scratch / "a", {weight("w.weight", {1}, {1})}), {}, awq).size(), 1);
  const auto bytes = write_safetensors(scratch / "b", {raw_weight<uint8_t>("w.weight", U8, {1}, {1})});
  EXPECT_THAT(error_of([&] { logical_tensors(bytes, {}, awq); }), testing::HasSubstr("hf_quant_config.json"));
}

}  // namespace
}  // namespace togguf::test
