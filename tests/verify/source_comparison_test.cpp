#include "verify/source/source_comparison.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <functional>
#include <random>

#include "pipeline/run.h"
#include "quant/codec.h"
#include "tests/support/random_experts.h"

namespace togguf::verify {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

class ComparedWithSource : public testing::Test {
 protected:
  static constexpr std::string_view kExperts = "blk.0.ffn_up_exps.weight";

  // Returns the bytes of the experts, which compare() writes back.
  std::span<char> convert(TensorType type) {
    pipeline::Request request;
    request.source = source_.path;
    request.output = scratch_ / "out.gguf";
    request.recipe.tensor_types = {{"up_exps", type}};
    request.recipe.allow_missing_imatrix = true;
    pipeline::run_plan(pipeline::make_plan(request), {});
    bytes_ = test::contents(request.output);
    const io::GgufFile file = io::read_gguf(request.output);
    const io::ByteRange range = file.bytes_of(*std::ranges::find(file.tensors, kExperts, &io::GgufTensor::name));
    return std::span(bytes_).subspan(range.offset, range.size);
  }

  SourceComparison compare() const {
    return compare_with_source(io::read_gguf_splits(scratch_.write("compared.gguf", bytes_)), source_.model, {});
  }

  test::Scratch scratch_;
  pipeline::Source source_ = pipeline::load_source(test::write_random_experts(scratch_), {});
  std::string bytes_;
};

TEST_F(ComparedWithSource, EveryTypePassesUntilTwoExpertsAreSwapped) {
  for (const TypeLayout& layout : type_layouts()) {
    if (!quant::has_codec(layout.type)) continue;
    SCOPED_TRACE(layout.name);
    const std::span<char> experts = convert(layout.type);
    EXPECT_EQ(compare().count(Status::passed), source_.model.tensors.size());

    const size_t size = experts.size() / 16;
    std::ranges::swap_ranges(experts.subspan(3 * size, size), experts.subspan(9 * size, size));
    const SourceComparison swapped = compare();
    EXPECT_EQ(swapped.count(Status::failed), 1U);
    EXPECT_EQ(swapped.tensors.front().name, kExperts);
    EXPECT_THAT(swapped.tensors.front().failed_experts, UnorderedElementsAre(3, 9));
    EXPECT_GT(swapped.tensors.front().expert_errors.at(3), 1);
  }
}

TEST_F(ComparedWithSource, OneFlippedBitFailsItsExpertAndNamesItsRow) {
  const struct {
    TensorType type;
    size_t byte;
    char bit;
  } flips[] = {
      {TensorType::BF16, 0, 0x01},  // the last bit of a weight
      {TensorType::F16, 1, 0x01},    {TensorType::Q8_0, 9, 0x04},
      {TensorType::Q4_0, 9, 0x08},   {TensorType::Q4_K, 1, 0x04},  // a scale's exponent
      {TensorType::Q6_K, 128, 0x02},
  };
  for (const auto& flip : flips) {
    SCOPED_TRACE(name_of(flip.type));
    convert(flip.type)[byte_size(flip.type, (5 * 8 + 2) * 256) + flip.byte] ^= flip.bit;
    const TensorComparison worst = compare().tensors.front();
    EXPECT_EQ(worst.status, Status::failed);
    EXPECT_THAT(worst.failed_experts, ElementsAre(5));
    EXPECT_THAT(worst.cause, testing::AnyOf(HasSubstr("row 2 "), HasSubstr("loses at most")));
  }
}

TEST_F(ComparedWithSource, NanFails) {
  std::ranges::fill(convert(TensorType::Q8_0).first(2), '\xFF');
  EXPECT_THAT(compare().tensors.front().failed_experts, ElementsAre(0));
}

TEST_F(ComparedWithSource, AnotherShapeFailsAndAnUnpairedTensorIsSkipped) {
  convert(TensorType::Q8_0);
  source_.model.tensors.at(0).name = "other.weight";
  source_.model.tensors.at(1).view = source_.model.tensors.at(1).view.slice(0, 0, 8);
  const SourceComparison comparison = compare();
  EXPECT_EQ(comparison.count(Status::failed), 1U);
  EXPECT_THAT(comparison.tensors.front().cause, HasSubstr("shape"));
  EXPECT_EQ(comparison.count(Status::skipped), 2U);
}

TEST_F(ComparedWithSource, AMissingTensorFailsUnlessItsLayerIsNotRun) {
  convert(TensorType::Q8_0);
  source_.model.add("blk.0.attn_q.bias", View::filled({8}, 1));
  source_.model.add("blk.1.attn_q.bias", View::filled({8}, 1));
  const SourceComparison comparison = compare();
  EXPECT_EQ(comparison.count(Status::failed), 1U);
  EXPECT_EQ(comparison.tensors.front().name, "blk.0.attn_q.bias");
  EXPECT_EQ(comparison.count(Status::skipped), 1U);
}

TEST_F(ComparedWithSource, AFileMayLackTheOutputMatrixOnlyIfItEqualsTheEmbedding) {
  convert(TensorType::Q8_0);
  const View embedding =
      std::ranges::find(source_.model.tensors, "token_embd.weight", &families::ModelTensor::name)->view;
  source_.model.add("output.weight", embedding);
  EXPECT_EQ(compare().count(Status::passed), source_.model.tensors.size());
  source_.model.tensors.back().view = View::filled(embedding.shape(), 1);
  EXPECT_EQ(compare().count(Status::failed), 1U);
}

// One matrix of 16 rows in a GGUF file, against other weights.
class OneMatrix : public testing::Test {
 protected:
  static constexpr size_t kLength = 512;

  static std::vector<float> normal_weights(float deviation, uint32_t seed) {
    std::mt19937 random(seed);
    std::normal_distribution<float> normal(0, deviation);
    std::vector<float> weights(16 * kLength);
    for (float& weight : weights) weight = normal(random);
    return weights;
  }

  Path write(TensorType type, const std::vector<float>& weights, const float* importance) const {
    Metadata metadata;
    metadata.set("general.architecture", "llama");
    if (importance != nullptr) metadata.set("quantize.imatrix.file", "imatrix.gguf");
    std::vector<io::GgufTensor> tensors = {{"blk.0.ffn_up.weight", {16, kLength}}};
    tensors[0].type = type;
    std::string data(byte_size(type, weights.size()), 0);
    quant::quantize(type, {weights.data(), 16, kLength, importance}, reinterpret_cast<std::byte*>(data.data()));
    return scratch_.write(std::string(name_of(type)) + ".gguf", io::encode_gguf_header(metadata, tensors) + data);
  }

  TensorComparison compare(const std::vector<float>& source, const Path& file) const {
    const pipeline::Source loaded = pipeline::load_source(write(TensorType::F32, source, nullptr), {});
    return compare_with_source(io::read_gguf_splits(file), loaded.model, {}).tensors.at(0);
  }

  test::Scratch scratch_;
};

TEST_F(OneMatrix, LargeWeightsOfNoImportanceMayBeClipped) {
  std::vector<float> weights = normal_weights(0.02F, 1);
  for (size_t i = 0; i < weights.size(); i += 32) weights[i] *= 50;
  std::vector<float> importance(kLength);
  for (size_t i = 3; i < kLength; i += 16) importance[i] = 1;
  for (const TypeLayout& layout : type_layouts()) {
    if (!is_quantized(layout.type)) continue;
    const TensorComparison result = compare(weights, write(layout.type, weights, importance.data()));
    EXPECT_EQ(result.status, Status::passed) << layout.name << ": " << result.cause;
    EXPECT_TRUE(layout.type != TensorType::Q6_K || result.error > result.limit);
  }
}

TEST_F(OneMatrix, ClippingExcusesNeitherAWrongScaleNorOtherWeights) {
  const std::vector<float> weights = normal_weights(0.02F, 1);
  const std::vector<float> importance(kLength, 1);
  for (const float factor : {0.0F, 0.75F, 1.25F}) {
    std::vector<float> scaled = weights;
    for (float& weight : scaled) weight *= factor;
    EXPECT_EQ(compare(weights, write(TensorType::Q6_K, scaled, importance.data())).status, Status::failed) << factor;
  }
  std::vector<float> tuned = normal_weights(0.004F, 2);
  std::ranges::transform(tuned, weights, tuned.begin(), std::plus());
  EXPECT_EQ(compare(weights, write(TensorType::Q6_K, tuned, importance.data())).status, Status::failed);
}

TEST_F(OneMatrix, AnUnscaledFloatTypeFailsWhereTheWeightsUnderflow) {
  for (const TensorType type : {TensorType::NVFP4, TensorType::F8_E4M3}) {
    for (const float deviation : {0.0005F, 0.005F, 0.05F, 50.0F}) {
      const std::vector<float> weights = normal_weights(deviation, 3);
      EXPECT_EQ(compare(weights, write(type, weights, nullptr)).status,
                deviation < 0.001F ? Status::failed : Status::passed)
          << name_of(type) << " " << deviation;
    }
  }
}

}  // namespace
}  // namespace togguf::verify
