#include <gmock/gmock.h>

#include "families/load.h"
#include "families/oldest_build.h"
#include "tests/families/samples/samples.h"
#include "tests/support/scratch.h"

namespace togguf::test {
namespace {

using testing::HasSubstr;

// A config is judged before any tensor is taken, so these need none.
TEST(SparseAttention, OptionsThatLlamaCppWouldComputeOtherwiseAreRefused) {
  struct Refusal {
    std::string_view architecture;
    std::string_view members;
    std::string_view message;
  };
  constexpr std::string_view kV32 = "DeepseekV32ForCausalLM";
  constexpr std::string_view kV4 = "DeepseekV4ForCausalLM";
  constexpr std::string_view kGlm = "GlmMoeDsaForCausalLM";
  constexpr std::string_view kHy4 = "HYV4ForCausalLM";
  constexpr std::string_view kYarn =
      R"("rope_scaling": {"type": "yarn", "factor": 4, "mscale": 0.7, "mscale_all_dim": 0.7})";
  constexpr Refusal kRefusals[] = {
      {kV32, kYarn, "mscale_all_dim is 0.7"},
      {kV32, R"("index_topk_pattern": "FS")", "share an indexer"},
      {kV32, R"("indexer_rope_interleave": true)", "indexer_rope_interleave is true"},
      {kV32, R"("index_head_dim": 96)", "power of two"},
      {kV32, R"("q_lora_rank": null)", "q_lora_rank"},
      {kGlm, kYarn, "is yarn, which llama.cpp misreads"},
      {kGlm, R"("indexer_types": ["shared", "full"])", "first layer no indexer"},
      {kGlm, R"("index_topk_pattern": "FFS")", "an F or an S for each of the 2 layers"},
      {kGlm, R"("rope_interleave": false)", "rope_interleave is false"},
      {kGlm, R"("scoring_func": "softmax")", "scoring_func is"},
      {kHy4, kYarn, "is yarn, which llama.cpp misreads"},
      {kHy4, R"("gating_type": "headwise")", "gating_type is"},
      {kV4, R"("hc_mult": 2)", "hc_mult is 2"},
      {kV4, R"("compress_rates": {"heavily_compressed_attention": 64})", "supports only 128"},
      {kV4, R"("mlp_layer_types": ["moe", "hash_moe"])", "only in the first layers"},
      {kV4, R"("o_groups": 3)", "divisor of the heads"},
      {"HYV3ForCausalLM", R"("route_norm": false)", "route_norm is false"},
  };
  for (const Refusal& refusal : kRefusals) {
    EXPECT_THAT(TinyModel(refusal.architecture).config(refusal.members).refusal(), HasSubstr(refusal.message))
        << refusal.members;
  }
}

TEST(PredictionLayers, ThatOlderBuildsRefuseAreKeptOnlyOnRequest) {
  TinyModel model = sample("glm4_moe_lite").config(R"("num_hidden_layers": 1, "num_nextn_predict_layers": 1)");
  const Scratch folder;
  model.layers({1}, {{"eh_proj.weight", {16, 32}}, {"enorm.weight", {16}}, {"hnorm.weight", {16}}})
      .write(folder.path());

  const families::LoadedSource usual = families::load_checkpoint(folder.path(), {});
  EXPECT_EQ(TinyResult{usual.model}.key("block_count"), "1");
  EXPECT_THAT(texts_of(usual.notices), testing::Contains(HasSubstr("older builds")));
  EXPECT_EQ(families::oldest_build(usual.model.metadata, {}), families::kOldestBuild);

  const TinyResult kept = {families::load_checkpoint(folder.path(), {.prediction_layers = true}).model};
  EXPECT_EQ(kept.key("block_count"), "2");
  EXPECT_TRUE(kept.has("blk.1.nextn.eh_proj.weight"));
  EXPECT_EQ(families::oldest_build(kept.model.metadata, {}), families::kTargetBuild);
}

}  // namespace
}  // namespace togguf::test
