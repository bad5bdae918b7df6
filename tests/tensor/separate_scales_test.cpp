#include "tensor/separate_scales.h"

#include <gmock/gmock.h>

#include <list>
#include <random>

#include "quant/codec.h"
#include "tests/simd/targets.h"
#include "tests/support/view_values.h"
#include "tests/tensor/checkpoints.h"

namespace togguf::test {
namespace {

class SeparatedScales : public testing::Test {
 protected:
  // A stack of 3 matrices of [4, 128], whose second scales are 2, 4 and 8.
  View nvfp4(const std::string& name, uint8_t last_scale = 1) {
    std::mt19937 random(name.size());
    std::vector<uint8_t> codes(768);
    std::vector<uint8_t> scales(96);
    for (uint8_t& code : codes) code = random() % 256;
    for (uint8_t& scale : scales) scale = random() % 127;
    scales.back() = last_scale;
    return joined(folders_.emplace_back(), {raw_weight(name, io::Dtype::U8, {3, 4, 64}, codes),
                                            raw_weight(name + "_scale", io::Dtype::F8_E4M3, {3, 4, 8}, scales),
                                            weight(name + "_scale_2", {3}, {2, 4, 8})})
        .at(name);
  }

  static std::vector<float> moved_times_scales(const SeparateScales& parts) {
    std::vector<float> values;
    for (const Piece& piece : parts.codes.pieces()) {
      EXPECT_TRUE(moves_unchanged(piece, parts.type));
      std::vector<std::byte> blocks(byte_size(parts.type, piece.size()));
      LoadedPiece(piece, 0, piece.size()).reader().move(0, piece.size(), blocks.data());
      values.resize(values.size() + piece.size());
      quant::dequantize(parts.type, blocks.data(), piece.size(), &values[values.size() - piece.size()]);
    }
    const std::vector<float> scales = view_values(parts.scales);
    for (size_t i = 0; i < values.size(); ++i) values[i] *= scales[i / (values.size() / scales.size())];
    return values;
  }

 private:
  std::list<Scratch> folders_;
};

TEST_F(SeparatedScales, MovedBlocksTimesTheirScalesAreTheWeights) {
  const View stack = nvfp4("a");
  const View swapped_blocks = stack.reshape({3, 4, 2, 64}).transpose(1, 2).reshape({3, 4, 128});
  const View restacked = View::stack({stack.select(0, 2), nvfp4("bb").select(0, 0)});
  for (const View& view :
       {stack, stack.slice(1, 2, 2), stack.slice(2, 64, 64), stack.select(0, 1), swapped_blocks, restacked}) {
    SCOPED_TRACE(to_string(view.shape()));
    const SeparateScales parts = separate_scales(view).value();
    on_every_target([&] { EXPECT_EQ(moved_times_scales(parts), view_values(view)); });
  }
}

TEST_F(SeparatedScales, NoViewThatMixesScalesOrCutsBlocksIsTaken) {
  const View stack = nvfp4("a");
  EXPECT_FALSE(moves_unchanged(stack.pieces().at(0), TensorType::NVFP4));
  EXPECT_FALSE(separate_scales(stack.reshape({12, 128})));
  EXPECT_FALSE(separate_scales(stack.transpose(0, 1)));
  EXPECT_FALSE(separate_scales(View::concat({stack.select(0, 0), nvfp4("bb").select(0, 0)})));
  EXPECT_FALSE(separate_scales(stack.slice(2, 16, 64)));
  EXPECT_FALSE(separate_scales(stack.slice(2, 0, 32)));
  EXPECT_FALSE(separate_scales(stack.times(2)));
}

TEST_F(SeparatedScales, ABlockScaleThatGgmlWouldMisreadIsRefused) {
  for (const uint8_t scale : {0x7F, 0x81, 0xFF}) {
    const SeparateScales parts = separate_scales(nvfp4("a", scale)).value();
    EXPECT_THAT(error_of([&] { moved_times_scales(parts); }), testing::HasSubstr("negative or NaN"));
  }
}

}  // namespace
}  // namespace togguf::test
