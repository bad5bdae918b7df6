#include "tools/synth/synth.h"

#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "io/checkpoint/weights.h"
#include "io/store/json_file.h"
#include "pipeline/plan/plan.h"
#include "tensor/schemes/prequantized.h"
#include "tests/support/scratch.h"
#include "tests/support/view_values.h"
#include "tools/bench/bench.h"
#include "tools/synth/formats.h"

namespace togguf::test {
namespace {

using tools::synthesize;

TEST(Synth, EveryShapeCanBePlannedWhenCut) {
  for (const SynthShape& shape : tools::synth_shapes()) {
    for (const bool bf16 : {false, true}) {
      SCOPED_TRACE(shape.name);
      const Scratch scratch;
      const SynthReport report = synthesize(scratch / "model", {.shape = std::string(shape.name),
                                                                .layers = 2,
                                                                .experts = 4,
                                                                .vocabulary = 300,
                                                                .bf16 = bf16,
                                                                .sparse = true});
      const pipeline::Plan plan = pipeline::make_plan({.source = scratch / "model", .output = scratch / "out.gguf"});
      uint64_t weights = 0;
      for (const pipeline::PlannedTensor& tensor : plan.tensors) weights += element_count(tensor.view.shape());
      EXPECT_EQ(weights, report.weights);
    }
  }
}

TEST(Synth, EveryFormatDecodesToNoiseAsWideAsRealWeights) {
  for (const auto& format : tools::synth_formats()) {
    const Scratch scratch;
    synthesize(scratch / "model", {.shape = "tiny", .layers = 1, .experts = 2, .format = std::string(format.name)});
    const auto tensors =
        logical_tensors(io::read_weights(scratch / "model"), io::load_json(scratch / "model/config.json"));
    const std::vector<float> values = view_values(tensors.at("model.layers.0.mlp.experts.1.up_proj.weight"));
    double squares = 0;
    for (const float value : values) squares += value * value;
    EXPECT_NEAR(std::sqrt(squares / static_cast<double>(values.size())), 0.025, 0.015) << format.name;
  }
}

TEST(Synth, NoiseIsCentredAndAsWideAsRealWeightsAndFollowsTheSeed) {
  const Scratch scratch;
  const auto embedding = [&](const char* name, uint64_t seed) {
    synthesize(scratch / name, {.shape = "tiny", .layers = 1, .experts = 2, .seed = seed});
    return view_values(logical_tensors(io::read_weights(scratch / name), {}).at("model.embed_tokens.weight"));
  };
  const std::vector<float> values = embedding("a", 1);
  EXPECT_EQ(values, embedding("b", 1));
  EXPECT_NE(values, embedding("c", 2));

  double sum = 0;
  double squares = 0;
  std::set<std::vector<float>> rows;
  for (const float value : values) {
    sum += value;
    squares += value * value;
  }
  for (auto row = values.begin(); row != values.end(); row += 256) rows.emplace(row, row + 256);
  EXPECT_NEAR(sum / values.size(), 0, 0.0005);
  EXPECT_NEAR(std::sqrt(squares / values.size()), 0.02, 0.002);
  EXPECT_EQ(rows.size(), values.size() / 256);
}

TEST(Synth, ASizeChoosesTheNearestNumberOfLayers) {
  const Scratch scratch;
  const uint64_t five = synthesize(scratch / "five", {.shape = "tiny", .layers = 5, .sparse = true}).bytes;
  EXPECT_EQ(synthesize(scratch / "a", {.shape = "tiny", .size = five - 1000, .sparse = true}).layers, 5);
  EXPECT_EQ(synthesize(scratch / "b", {.shape = "tiny", .size = five + 1000, .sparse = true}).layers, 5);
  EXPECT_EQ(synthesize(scratch / "c", {.shape = "tiny", .size = 1, .sparse = true}).layers, 1);
}

TEST(Synth, NeverWritesAmongOtherFilesAndLeavesNothingAfterAFailure) {
  const Scratch scratch;
  const Path config = scratch.write("mine/config.json", "precious");
  EXPECT_THAT(error_of([&] { synthesize(scratch / "mine", {.shape = "tiny"}); }), testing::HasSubstr("not empty"));
  EXPECT_EQ(contents(config), "precious");

  const auto stop_half_way = [](uint64_t done, uint64_t total) {
    if (done > total / 2) throw Error("stopped");
  };
  EXPECT_EQ(error_of([&] { synthesize(scratch / "new", {.shape = "tiny"}, {.on_progress = stop_half_way}); }),
            "stopped [bad-input]");
  EXPECT_FALSE(std::filesystem::exists(scratch / "new"));
}

TEST(Bench, ReportsEveryStageAndLeavesTheFolderAsItWas) {
  const Scratch scratch;
  const BenchOptions options{
      .folder = scratch.path(), .checkpoint = {.shape = "tiny"}, .types = {"q8_0"}, .rounds = 1, .kernel_seconds = 0};
  const BenchReport report = tools::run_bench(options);
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path()));
  ASSERT_EQ(report.conversions.size(), 1);
  EXPECT_NEAR(static_cast<double>(report.conversions[0].bytes_written) / report.checkpoint.weights, 34.0 / 32, 0.03);
  using testing::Field;
  EXPECT_THAT(report.decoders,
              Contains(AllOf(Field(&KernelRate::name, "INT4"), Field(&KernelRate::bytes_per_weight, 18.0 / 32))));
  EXPECT_THAT(report.quantizers, Contains(Field(&KernelRate::name, "Q4_K")));

  const auto stop_converting = [](std::string_view step) {
    if (step.starts_with("converting")) throw Error("stopped");
  };
  EXPECT_EQ(error_of([&] { tools::run_bench(options, {.on_step = stop_converting}); }), "stopped [bad-input]");
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path()));
}

}  // namespace
}  // namespace togguf::test
