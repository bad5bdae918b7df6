#include <gmock/gmock.h>

#include <algorithm>

#include "families/architecture.h"
#include "families/scale_tensors.h"
#include "pipeline/run.h"
#include "tests/support/scratch.h"
#include "tools/synth/synth.h"
#include "verify/source/source_comparison.h"

namespace togguf::verify {
namespace {

class KeptScales : public testing::Test {
 protected:
  static constexpr std::string_view kWeights = "blk.1.ffn_up_exps.weight";
  static constexpr std::string_view kScales = "blk.1.ffn_up_exps.scale";

  Path checkpoint(const std::string& format) const {
    tools::synthesize(scratch_ / format, {.shape = "tiny", .experts = 3, .format = format});
    return scratch_ / format;
  }

  Path convert(pipeline::Request request, const std::string& name) {
    request.output = scratch_ / name;
    const pipeline::Plan plan = pipeline::make_plan(request);
    notices_ = plan.notices;
    pipeline::run_plan(plan, {});
    return request.output;
  }

  static std::optional<TensorType> type_of(const Path& file, std::string_view name) {
    const io::GgufFile gguf = io::read_gguf(file);
    const auto found = std::ranges::find(gguf.tensors, name, &io::GgufTensor::name);
    return found == gguf.tensors.end() ? std::nullopt : std::optional(found->type);
  }

  static size_t faults(const Path& file, const Path& source) {
    const SourceComparison result =
        compare_with_source(io::read_gguf_splits(file), pipeline::load_source(source, {}).model, {});
    return result.tensors.size() - result.count(Status::passed);
  }

  test::Scratch scratch_;
  Notices notices_;
};

TEST_F(KeptScales, AutoKeepsNvfp4AndVerifyNoticesAScaleThatIsAHundredthOff) {
  const Path source = checkpoint("nvfp4-packed");
  const Path file = convert({.source = source}, "kept.gguf");
  EXPECT_EQ(type_of(file, kWeights), TensorType::NVFP4);
  EXPECT_EQ(faults(file, source), 0U);
  EXPECT_EQ(pipeline::make_plan({.source = source, .output = file}).files.at(0).oldest_build, families::kTargetBuild);

  const io::GgufFile gguf = io::read_gguf(file);
  std::string bytes = test::contents(file);
  bytes[gguf.bytes_of(*std::ranges::find(gguf.tensors, kScales, &io::GgufTensor::name)).offset + 2] ^= 2;
  EXPECT_EQ(faults(scratch_.write("changed.gguf", bytes), source), 1U);
}

TEST_F(KeptScales, EachFileOfALadderIsWhatItsTypeGivesAlone) {
  const Path source = checkpoint("nvfp4");
  convert({.source = source, .types = {"q8_0", "auto"}}, "{type}.gguf");
  EXPECT_EQ(test::contents(scratch_ / "NVFP4.gguf"), test::contents(convert({.source = source}, "a.gguf")));
  EXPECT_EQ(test::contents(scratch_ / "Q8_0.gguf"),
            test::contents(convert({.source = source, .types = {"q8_0"}}, "b.gguf")));
  EXPECT_EQ(type_of(scratch_ / "Q8_0.gguf", kScales), std::nullopt);
  EXPECT_EQ(faults(scratch_ / "Q8_0.gguf", source), 0U);
}

TEST_F(KeptScales, AreStillRightAfterQuantizingAgainOrPruning) {
  const Path source = checkpoint("nvfp4");
  const Path file = convert({.source = source}, "kept.gguf");
  const Path again = convert({.source = file, .types = {"q8_0"}, .recipe = {.allow_requantize = true}}, "again.gguf");
  EXPECT_EQ(type_of(again, kWeights), TensorType::Q8_0);
  EXPECT_EQ(faults(again, file), 0U);
  EXPECT_EQ(faults(again, source), 0U);

  const Path later = convert({.source = file, .pruned_layers = {0}}, "later.gguf");
  const Path at_once = convert({.source = source, .pruned_layers = {0}}, "at-once.gguf");
  EXPECT_EQ(faults(later, at_once), 0U);
  EXPECT_EQ(*io::read_gguf(later).metadata.find(families::kTensorNamesKey),
            *io::read_gguf(at_once).metadata.find(families::kTensorNamesKey));
}

TEST_F(KeptScales, Fp8StaysOnlyOnRequestAndWithOneScaleForAMatrix) {
  const Path whole = checkpoint("fp8-tensor");
  EXPECT_EQ(type_of(convert({.source = whole}, "auto.gguf"), kWeights), TensorType::BF16);
  const Path kept = convert({.source = whole, .types = {"f8_e4m3"}}, "kept.gguf");
  EXPECT_EQ(type_of(kept, kWeights), TensorType::F8_E4M3);
  EXPECT_EQ(type_of(kept, "blk.1.attn_q.weight"), TensorType::BF16);
  EXPECT_EQ(faults(kept, whole), 0U);

  const Path blocks = convert({.source = checkpoint("fp8-e8m0"), .types = {"f8_e4m3"}}, "blocks.gguf");
  EXPECT_EQ(type_of(blocks, kWeights), TensorType::BF16);
  EXPECT_EQ(std::ranges::count(notices_, "source-decoded", &Notice::code), 1);
}

}  // namespace
}  // namespace togguf::verify
