#include "tensor/decode/piece_reader.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "quant/codec.h"
#include "tensor/schemes/prequantized.h"
#include "tests/support/view_values.h"
#include "tests/tensor/checkpoints.h"

namespace togguf::test {
namespace {

// Whole numbers that BF16 and F16 both hold.
std::vector<float> small_integers(size_t count) {
  std::mt19937 random(count);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random() % 511) - 255;
  return values;
}

TEST(PieceReader, EveryPlainDtypeIsRightThroughAnyViewWiderAndTallerThanATile) {
  const std::vector<float> values = small_integers(2 * 137 * 75);
  for (const io::Dtype dtype : {io::Dtype::BF16, io::Dtype::F16, io::Dtype::F32, io::Dtype::F64}) {
    const Scratch scratch;
    expect_values_through_views(joined(scratch, {weight("w", {2, 137, 75}, values, dtype)}).at("w"), values);
  }
}

TEST(PieceReader, EveryPermutationOfFourAxesIsRight) {
  const Scratch scratch;
  const std::vector<float> values = small_integers(3 * 6 * 7 * 10);
  const View stored = joined(scratch, {weight("w", {3, 6, 7, 10}, values, io::Dtype::BF16)}).at("w");
  std::vector<size_t> order = {0, 1, 2, 3};
  do {
    const View view = stored.permute(order);
    std::vector<float> expected(values.size());
    for (size_t i = 0; i < values.size(); ++i) expected[i] = values[view.pieces().at(0).source_index(i)];
    EXPECT_EQ(view_values(view), expected);
  } while (std::ranges::next_permutation(order).found);
}

TEST(PieceReader, StridedPyTorchTensorsMayRepeatTheirElements) {
  const Scratch scratch;
  std::vector<io::StoredTensor> stored = write_safetensors(scratch / "w", {weight("w", {4}, {1, 2, 3, 4})});
  const auto with_strides = [&](const std::vector<uint64_t>& strides) {
    stored[0].shape = {2, 2};
    stored[0].strides = strides;
    return view_values(logical_tensors(stored, {}).at("w"));
  };
  EXPECT_THAT(with_strides({1, 2}), testing::ElementsAre(1, 3, 2, 4));
  EXPECT_THAT(with_strides({3, 0}), testing::ElementsAre(1, 1, 4, 4));
  EXPECT_THAT(with_strides({0, 2}), testing::ElementsAre(1, 3, 1, 3));
}

TEST(PieceReader, ScalarStepsApplyInOrder) {
  EXPECT_THAT(view_values(View::constant({-1, 0}).plus(1).exp().times(-2)),
              testing::ElementsAre(-2, testing::FloatEq(-2 * std::exp(1.0F))));
  EXPECT_THAT(view_values(View::constant({-1, 16}).at_least(4).power(-0.5F)), testing::ElementsAre(0.5F, 0.25F));
}

TEST(PieceReader, GgufBlocksMayBeCutAnywhereButMoveOnlyWhole) {
  const Scratch scratch;
  std::vector<float> values = small_integers(6 * 96);
  std::vector<std::byte> blocks(byte_size(TensorType::Q8_0, values.size()));
  quant::quantize(TensorType::Q8_0, {values.data(), 6, 96}, blocks.data());
  quant::dequantize(TensorType::Q8_0, blocks.data(), values.size(), values.data());
  const auto stored = write_safetensors(scratch / "w", {raw_weight("w", io::Dtype::U8, {blocks.size()}, blocks)});
  const SourceTensor source{"w", stored[0].bytes, GgufEncoding{TensorType::Q8_0, quant::dequantize}};
  const View view = View::of(std::make_shared<SourceTensor>(source), {6, 96});
  expect_values_through_views(view, values);

  const auto moves = [](const View& part) { return moves_unchanged(part.pieces().at(0), TensorType::Q8_0); };
  EXPECT_TRUE(moves(view.slice(1, 32, 64)));
  EXPECT_FALSE(moves(view.slice(1, 16, 64)));
  EXPECT_FALSE(moves(view.slice(1, 0, 48)));
  EXPECT_FALSE(moves(view.reshape({12, 48}).slice(1, 0, 32)));
  EXPECT_FALSE(moves(view.transpose(0, 1)));
  EXPECT_FALSE(moves(view.plus(1)));
  EXPECT_FALSE(moves_unchanged(view.pieces().at(0), TensorType::Q4_0));

  const View right = view.slice(1, 64, 32);
  std::vector<std::byte> moved(2 * 34);
  LoadedPiece(right.pieces().at(0), 32, 96).reader().move(32, 64, moved.data());
  EXPECT_TRUE(std::equal(&moved[0], &moved[34], &blocks[5 * 34]));
  EXPECT_TRUE(std::equal(moved.begin() + 34, moved.end(), &blocks[8 * 34]));
}

}  // namespace
}  // namespace togguf::test
