#include <gmock/gmock.h>

#include "base/json.h"
#include "io/gguf/gguf.h"
#include "tests/cli/run_togguf.h"
#include "tests/support/random_experts.h"
#include "togguf/convert.h"

namespace togguf::cli {
namespace {

using test::contents;
using test::run_togguf;
using testing::HasSubstr;

class RecipeCommands : public testing::Test {
 protected:
  static test::Outcome llama_quantize(std::vector<std::string> words) {
    return run_togguf(std::move(words), "/usr/local/bin/llama-quantize");
  }

  static std::vector<std::vector<std::string>> names_by_split(const Path& path) {
    std::vector<std::vector<std::string>> names;
    for (const io::GgufFile& file : io::read_gguf_splits(path)) {
      names.emplace_back();
      for (const io::GgufTensor& tensor : file.tensors) names.back().push_back(tensor.name);
    }
    return names;
  }

  test::Scratch scratch_;
  Path source_ = test::write_random_experts(scratch_);
  Path out_ = scratch_ / "out.gguf";
};

TEST_F(RecipeCommands, TheLlamaQuantizeLinkWritesWhatConvertWrites) {
  ASSERT_EQ(run_togguf({"convert", source_, "-o", out_, "--type", "q4_k_m", "--tensor-type", "attn_q=q8_0"}).status, 0);
  ASSERT_EQ(llama_quantize({"--tensor-type", "attn_q=q8_0", source_, scratch_ / "named", "q4_k", "2"}).status, 0);
  EXPECT_TRUE(contents(scratch_ / "named") == contents(out_));
  ASSERT_EQ(llama_quantize({"--tensor-type", "attn_q=q8_0", "--max-buffer-size", "64", source_, "15"}).status, 0);
  EXPECT_TRUE(contents(scratch_ / "ggml-model-Q4_K.gguf") == contents(out_));
}

TEST_F(RecipeCommands, TheSummaryAndTheJsonNameTheOldestLlamaCppForEachFile) {
  const auto oldest = [&](const std::string& type, const std::string& key) {
    const test::Outcome outcome = run_togguf({"convert", source_, "--dry-run", "--json", "--type", type, "--set", key});
    return Json::parse(outcome.out, "").at("outputs").elements().at(0).get<uint32_t>("oldest_llama_cpp", 0);
  };
  const std::string experts = io::read_gguf(source_).metadata.architecture() + ".expert_count=";
  EXPECT_EQ(oldest("q8_0", experts + "512"), 9222U);
  EXPECT_EQ(oldest("q8_0", experts + "513"), 12651U);
  EXPECT_EQ(oldest("q2_0", experts + "512"), 12651U);
  EXPECT_EQ(oldest("q8_0", "general.architecture=wombat"), 0U);
  EXPECT_THAT(run_togguf({"convert", source_, "-o", out_}).err, HasSubstr("for llama.cpp build 9222 or later"));
}

TEST_F(RecipeCommands, ALaddersWarningsNameTheirFiles) {
  const std::string said = run_togguf({"convert", source_, "-o", "m-{type}.gguf", "--dry-run", "--type", "q8_0,tq2_0",
                                       "--tensor-type", "wombat=f16"})
                               .err;
  EXPECT_THAT(said, HasSubstr("warning: m-TQ2_0.gguf: TQ2_0 ruins"));
  EXPECT_THAT(said, HasSubstr("warning: m-Q8_0.gguf, m-TQ2_0.gguf: the override wombat=f16 matches no tensor"));
}

TEST_F(RecipeCommands, ATypeThatIsLossyAndLargerThanTheSourceIsWarnedOf) {
  ASSERT_EQ(run_togguf({"convert", source_, "-o", out_, "--type", "q4_0", "--pure"}).status, 0);
  const auto warnings = [&](const std::string& type) {
    return run_togguf({"convert", out_, "--dry-run", "--allow-requantize", "--pure", "--type", type}).err;
  };
  EXPECT_THAT(warnings("q5_0"), testing::ContainsRegex("Q5_0 is both lossy and larger.* 4.50 bits .* 5.50 bits"));
  for (const char* type : {"q4_0", "q2_k", "f32"}) EXPECT_THAT(warnings(type), testing::Not(HasSubstr("larger")));
}

TEST_F(RecipeCommands, KeepSplitKeepsEachTensorInItsSplit) {
  ASSERT_EQ(run_togguf({"convert", source_, "-o", out_, "--split-max-tensors", "3", "--no-tensor-first-split"}).status,
            0);
  const Path first = scratch_ / "out-00001-of-00004.gguf";
  ASSERT_EQ(llama_quantize({"--keep-split", first, scratch_ / "small.gguf", "Q8_0"}).status, 0);
  EXPECT_EQ(names_by_split(scratch_ / "small-00001-of-00004.gguf"), names_by_split(first));
  ASSERT_EQ(llama_quantize({"--keep-split", source_, "COPY"}).status, 0);
  EXPECT_TRUE(io::is_gguf(scratch_ / "ggml-model-COPY-00001-of-00001.gguf"));
}

TEST_F(RecipeCommands, TheLlamaQuantizeLinkNamesWhatIsWrong) {
  EXPECT_THAT(llama_quantize({source_, out_, "q9_z"}).err, HasSubstr("q9_z"));
  EXPECT_THAT(llama_quantize({source_, out_, "q8_0", "many"}).err, HasSubstr("many"));
  EXPECT_THAT(llama_quantize({source_, out_, "q8_0", "--imatrix"}).err, HasSubstr("--imatrix needs a value"));
  EXPECT_THAT(llama_quantize({source_, out_, "iq2_xs"}).err, HasSubstr("importance matrix"));
  EXPECT_FALSE(std::filesystem::exists(out_));
}

TEST_F(RecipeCommands, TheRecipeThatFitSavesGivesTheSameBytes) {
  const Path recipe = scratch_ / "recipe.txt";
  const test::Outcome fitted = run_togguf({"convert", source_, "-o", out_, "--fit", "110K", "--save-recipe", recipe});
  ASSERT_EQ(fitted.status, 0) << fitted.err;
  EXPECT_LE(contents(out_).size(), 110'000U);
  EXPECT_EQ(fitted.out, contents(recipe));
  ASSERT_EQ(run_togguf({"convert", source_, "-o", scratch_ / "again.gguf", "--tensor-type-file", recipe}).status, 0);
  EXPECT_TRUE(contents(scratch_ / "again.gguf") == contents(out_));
  EXPECT_EQ(run_togguf({"convert", source_, "-o", out_, "--fit", "110K", "--save-recipe", source_}).status, 2);
}

TEST_F(RecipeCommands, EachRungOfALadderIsWhatARunOfItsOwnGives) {
  const test::Outcome ladder = run_togguf(
      {"convert", source_, "-o", scratch_ / "m-{type}.gguf", "--type", "q4_k_m,q4_k_l", "--fit", "110K,5.5bpw",
       "--variant", "Mine=q2_k attn_v=q8_0", "--save-recipe", scratch_ / "{type}.txt", "--json"});
  ASSERT_EQ(ladder.status, 0) << ladder.err;
  const std::pair<std::string, std::vector<std::string>> alone[] = {
      {"Q4_K_M", {"--type", "q4_k_m"}},
      {"Q4_K_L", {"--type", "q4_k_m", "--token-embedding-type", "q8_0", "--output-tensor-type", "q8_0"}},
      {"FIT-110K", {"--fit", "110K"}},
      {"FIT-5.5BPW", {"--tensor-type-file", scratch_ / "FIT-5.5BPW.txt"}},
      {"Mine", {"--type", "q2_k", "--tensor-type", "attn_v=q8_0"}}};
  for (auto [name, words] : alone) {
    words.insert(words.begin(), {"convert", source_, "-o", out_});
    ASSERT_EQ(run_togguf(words).status, 0) << name;
    EXPECT_TRUE(contents(out_) == contents(scratch_ / ("m-" + name + ".gguf"))) << name;
  }
}

TEST_F(RecipeCommands, AFitToBitsAWeightComesJustUnderThem) {
  const ConvertReport report = convert_model({.source = source_, .dry_run = true, .fits = {{.bits_per_weight = 5.5}}});
  EXPECT_THAT(report.files.at(0).bits_per_weight, testing::AllOf(testing::Le(5.5), testing::Gt(5.35)));
}

TEST_F(RecipeCommands, AVariantNeedsAPlainNameOfItsOwn) {
  for (const char* variant : {"../x=q4_k_m", "Q4_K_M=q2_k", "=q2_k", "x", "x=nothing", "x=q2_k attn_v"}) {
    EXPECT_EQ(run_togguf({"convert", source_, "-o", out_, "--variant", variant}).status, 2) << variant;
  }
}

TEST_F(RecipeCommands, ASavedRecipeReplacesNoFileOfTheCheckpoint) {
  const Path checkpoint = scratch_ / "checkpoint";
  run_togguf({"synth", checkpoint, "--shape", "tiny", "--layers", "1", "--experts", "2"});
  const auto save_as = [&](const char* name) {
    return run_togguf({"convert", checkpoint, "--fit", "1M", "--dry-run", "--save-recipe", checkpoint / name});
  };
  EXPECT_THAT(save_as("tokenizer.json").err, HasSubstr("is one of the inputs"));
  for (int run = 0; run < 2; ++run) EXPECT_EQ(save_as("recipe.txt").status, 0);
}

}  // namespace
}  // namespace togguf::cli
