#include "pipeline/fit/fit.h"

#include <gmock/gmock.h>

#include <numeric>
#include <random>
#include <set>

#include "pipeline/fit/row_sample.h"
#include "quant/recipe/overrides.h"
#include "quant/recipe/sensitivity.h"
#include "quant/recipe/size_budget.h"
#include "tests/quant/recipe/model_facts.h"
#include "tests/support/random_experts.h"
#include "tests/support/scratch.h"

namespace togguf::pipeline {
namespace {

class Fit : public testing::Test {
 protected:
  Fit() {
    request_.source = test::write_random_experts(scratch_);
    request_.output = scratch_ / "out.gguf";
  }

  uint64_t size_as(const std::string& type) const {
    Request request = request_;
    request.types = {type};
    return make_plan(request).files.at(0).size;
  }

  FittedPlan fit(uint64_t size, unsigned threads = 2) const {
    StreamOptions options;
    options.threads = threads;
    Request request = request_;
    request.types.clear();
    request.rungs = {rung_to_fit({.bytes = size})};
    return make_fitted_plan(request, load_source(request_.source, {}), options);
  }

  static TensorType type_in(const Plan& plan, const std::string& name) {
    return std::ranges::find(plan.tensors, name, &PlannedTensor::name)->placements.at(0).type;
  }

  test::Scratch scratch_;
  Request request_;
};

TEST_F(Fit, FillsTheSizeWithAttentionAndSharedExpertsAboveRoutedOnes) {
  const uint64_t size = size_as("q4_k_m");
  const Plan plan = fit(size).plan;
  EXPECT_THAT(plan.files.at(0).size, testing::AllOf(testing::Le(size), testing::Gt(size - 2000)));
  const auto bytes = [&](const char* name) { return byte_size(type_in(plan, name), 256); };
  EXPECT_GT(bytes("blk.0.attn_v.weight"), bytes("blk.0.ffn_up_exps.weight"));
  EXPECT_GT(bytes("blk.0.ffn_up_shexp.weight"), bytes("blk.0.ffn_up_exps.weight"));
  EXPECT_EQ(type_in(plan, "blk.0.ffn_gate_inp.weight"), TensorType::BF16);
}

TEST(FitName, SpellsTheSizeExactly) {
  EXPECT_EQ(rung_to_fit({.bytes = 20'000'000'000}).name, "FIT-20G");
  EXPECT_EQ(rung_to_fit({.bytes = 1'250'000'000}).name, "FIT-1.25G");
  EXPECT_EQ(rung_to_fit({.bytes = 1'251'000'000}).name, "FIT-1251M");
  EXPECT_EQ(rung_to_fit({.bytes = 1 << 20}).name, "FIT-1048576");
  EXPECT_EQ(rung_to_fit({.bits_per_weight = 4.5}).name, "FIT-4.5BPW");
  EXPECT_THAT(test::error_of([] { rung_to_fit({.bits_per_weight = -1}); }), testing::HasSubstr("bad-usage"));
}

TEST_F(Fit, TheSavedRecipeAloneGivesTheSamePlanAndKeepsOverrides) {
  request_.recipe.tensor_types = {quant::parse_override("attn_v=q2_k")};
  const uint64_t size = size_as("q5_k_s");
  const FittedPlan fitted = fit(size);
  EXPECT_EQ(type_in(fitted.plan, "blk.0.attn_v.weight"), TensorType::Q2_K);
  EXPECT_EQ(fit(size, 1).plan.files.at(0).header, fitted.plan.files.at(0).header);

  std::string text;
  for (const quant::TypeOverride& item : fitted.recipes.at(0).rules) text += quant::format_override(item) + "\n";
  request_.recipe.tensor_types = quant::read_overrides(scratch_.write("recipe.txt", text));
  const Plan again = make_plan(request_);
  EXPECT_EQ(again.files.at(0).header, fitted.plan.files.at(0).header);
  EXPECT_THAT(test::texts_of(again.notices), testing::IsEmpty());
}

TEST_F(Fit, AllSplitsTogetherStayWithinTheSize) {
  const uint64_t size = size_as("q4_k_m");
  request_.splits.max_tensors = 2;
  uint64_t total = 0;
  for (const PlannedFile& file : fit(size).plan.files) total += file.size;
  EXPECT_LE(total, size);
}

TEST_F(Fit, NeverChoosesATypeMeantForModelsReleasedInIt) {
  using enum TensorType;
  for (const char* mix : {"q2_k", "q4_k_m", "q8_0"}) {
    const Plan plan = fit(size_as(mix)).plan;
    for (const PlannedTensor& tensor : plan.tensors) {
      EXPECT_THAT(tensor.placements.front().type, testing::Not(testing::AnyOf(Q1_0, Q2_0, NVFP4, F8_E4M3)));
    }
  }
}

TEST_F(Fit, SaysHowSmallTheModelCanGet) {
  EXPECT_THAT(test::error_of([&] { fit(1000); }), testing::HasSubstr("needs at least"));
}

TEST(Sensitivity, TheOutputMatrixMattersMoreTheLargerItsLogits) {
  test::OutlinedModel model({.tied = true});
  const size_t embedding = model.index_of("token_embd.weight");
  const double large = quant::sensitivities(model.facts(), 400).at(embedding);
  EXPECT_GT(large, 10 * quant::sensitivities(model.facts(), 10).at(embedding));
  model.metadata.set("llama.logit_scale", 0.0625F);
  EXPECT_GT(large, 10 * quant::sensitivities(model.facts(), 400).at(embedding));
  EXPECT_THAT(quant::importance_after_norm(std::vector<float>{1, -3}), testing::ElementsAre(0.2F, 16.2F));
}

TEST(Sensitivity, AMassiveActivationDoesNotHideWhatTheOtherColumnsLose) {
  std::mt19937 random(6);
  std::vector<float> rows(16 * 512);
  for (float& weight : rows) weight = static_cast<float>(random() % 2001) * 1e-5F - 0.01F;
  std::vector<float> importance(512, 1);
  const double usual = quant::trial_error(TensorType::Q2_K, rows, 512, importance, true).relative();
  EXPECT_FALSE(quant::has_massive_activations(importance));
  importance[3] = importance[400] = 1e6F;
  EXPECT_TRUE(quant::has_massive_activations(importance));
  EXPECT_GT(quant::trial_error(TensorType::Q2_K, rows, 512, importance, true).relative(), 0.9 * usual);
}

TEST(RowSample, IsSmallAndFollowsHowOftenExpertsAreUsed) {
  const View view = View::filled({64, 2048, 1024}, 1);
  std::vector<double> usage(64, 0);
  usage[3] = usage[60] = 5;
  std::multiset<uint64_t> matrices;
  size_t rows = 0;
  for (const RowSample& sample : draw_rows(0, view, usage, 1)) {
    matrices.insert(sample.matrix);
    rows += sample.rows.size();
    EXPECT_THAT(sample.rows, testing::Each(testing::Lt(2048U)));
  }
  EXPECT_THAT(matrices, testing::ElementsAre(3, 3, 3, 3, 60, 60, 60, 60));
  EXPECT_EQ(rows, 32U);
}

TEST(SizeBudget, NeverOverspendsAndLeavesNoUpgradeThatWouldFit) {
  std::mt19937 random(3);
  for (int round = 0; round < 200; ++round) {
    std::vector<quant::TypeChoices> tensors(1 + random() % 8);
    for (quant::TypeChoices& choices : tensors) {
      choices = {{TensorType::Q2_K, 10, 100}};
      for (int i = 0; i < 4; ++i) choices.push_back({TensorType::Q4_K, 11 + random() % 90, 1.0 * (random() % 120)});
    }
    const uint64_t budget = 10 * tensors.size() + random() % 300;
    const auto chosen = quant::fill_budget(tensors, budget);
    uint64_t spent = 0;
    for (const quant::TypeChoice& choice : chosen) spent += choice.bytes;
    ASSERT_LE(spent, budget);
    for (size_t i = 0; i < tensors.size(); ++i) {
      for (const quant::TypeChoice& other : tensors[i]) {
        EXPECT_FALSE(other.cost < chosen[i].cost && spent - chosen[i].bytes + other.bytes <= budget) << round;
      }
    }
  }
}

}  // namespace
}  // namespace togguf::pipeline
