#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "evaluate/score/chart.h"
#include "evaluate/score/scoring.h"
#include "evaluate/score/token_scores.h"
#include "tests/evaluate/mock_model.h"
#include "tests/support/sample_gguf.h"

namespace togguf::evaluate {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<double> mock_probabilities(int32_t token, float noise) {
  std::vector<double> values;
  double sum = 0;
  for (const float logit : test::mock_logits(token, noise)) sum += values.emplace_back(std::exp(double{logit}));
  for (double& value : values) value /= sum;
  return values;
}

class Score : public testing::Test {
 protected:
  ScoreReport run() const { return run_scoring(options_, {}); }
  std::string refusal() const {
    return test::error_of([&] { run(); });
  }

  test::Scratch scratch_;
  test::MockRuntime runtime_;
  std::string text_ = test::random_letters(50, 2);
  ScoreOptions options_ = {.reference = test::write_mock_model(scratch_ / "reference.gguf"),
                           .files = {test::write_mock_model(scratch_ / "noisy.gguf", 0.5F)},
                           .text = {.files = {scratch_.write("text.txt", text_)}, .chunk_tokens = 16},
                           .runtime = {.path = test::MockRuntime::program()},
                           .resources = {.threads = 2}};
};

TEST_F(Score, TheSecondHalfOfEachChunkIsScoredAgainstTheReference) {
  std::vector<double> divergences(3);
  double reference_loss = 0;
  double loss = 0;
  double agreeing = 0;
  for (size_t index = 0; index < 48; ++index) {
    if (index % 16 < 8 || index % 16 == 15) continue;
    const std::vector<double> p = mock_probabilities(text_[index - 1], 0);
    const std::vector<double> q = mock_probabilities(text_[index - 1], 0.5F);
    for (size_t i = 0; i < p.size(); ++i) divergences[index / 16] += p[i] * std::log(p[i] / q[i]) / 7;
    reference_loss -= std::log(p[text_[index]]) / 21;
    loss -= std::log(q[text_[index]]) / 21;
    agreeing += std::ranges::max_element(p) - p.begin() == std::ranges::max_element(q) - q.begin() ? 1 : 0;
  }
  options_.files.push_back(options_.reference);
  const ScoreReport report = run();
  EXPECT_EQ(report.scored_tokens, 21U);
  EXPECT_NEAR(std::log(report.reference.perplexity), reference_loss, 1e-5);
  const ScoredFile& noisy = report.files.at(0);
  EXPECT_THAT(noisy.divergence.chunks, testing::Pointwise(DoubleNear(1e-4), divergences));
  EXPECT_NEAR(std::log(noisy.perplexity), loss, 1e-5);
  EXPECT_DOUBLE_EQ(noisy.top_token_agreement, agreeing / 21);
  EXPECT_EQ(noisy.type, "F32");
  EXPECT_EQ(noisy.bytes, file_size(noisy.path));
  EXPECT_DOUBLE_EQ(noisy.bits_per_weight, 32);
  EXPECT_LT(report.files.at(1).divergence.largest, 1e-6);
  EXPECT_THAT(test::names_in(scratch_.path()), ElementsAre("noisy.gguf", "reference.gguf", "text.txt"));
}

TEST_F(Score, KeptPredictionsServeOnlyTheSameReferenceAndText) {
  options_.logits = scratch_ / "kept";
  const ScoreReport first = run();
  const ScoreReport second = run();
  EXPECT_FALSE(first.logits_reused);
  EXPECT_TRUE(second.logits_reused);
  EXPECT_EQ(second.files[0].divergence.chunks, first.files[0].divergence.chunks);
  EXPECT_EQ(second.reference.perplexity, first.reference.perplexity);

  resize_file(*options_.logits, file_size(*options_.logits) - 1);
  EXPECT_FALSE(run().logits_reused);
  scratch_.write("text.txt", text_ + "!");
  EXPECT_FALSE(run().logits_reused);
  options_.text.chunks = 2;
  EXPECT_FALSE(run().logits_reused);
  test::write_mock_model(options_.reference, 0.5F);
  EXPECT_LT(run().files[0].divergence.mean, 1e-6);
}

TEST_F(Score, BadInputIsRefusedAndNothingOfTheUsersIsReplaced) {
  options_.logits = scratch_.write("notes", "mine");
  EXPECT_THAT(refusal(), HasSubstr("holds something other than togguf's predictions"));
  options_.logits.reset();
  options_.svg = options_.text.files[0];
  EXPECT_THAT(refusal(), HasSubstr("[output-is-input]"));
  options_.svg.reset();
  options_.files = {test::write_mock_model(scratch_ / "noisy.gguf", 0, "other")};
  EXPECT_THAT(refusal(), HasSubstr("[other-vocabulary]"));
  options_.files = {test::write_mock_model(scratch_ / "noisy.gguf", NAN)};
  EXPECT_THAT(refusal(), HasSubstr("noisy.gguf: its predictions for chunk 1 are not finite"));
}

TEST(TokenScores, GiveTheMeanWithItsErrorTheQuantilesAndTheWorstChunk) {
  const std::vector<TokenScore> scores = {{1, 2, true}, {2, 2, true},  {9, 1, false},
                                          {4, 3, true}, {3, 2, false}, {5, 2, true}};
  ScoredFile file;
  summarize(scores, 2, file);
  EXPECT_DOUBLE_EQ(file.divergence.mean, 4);
  EXPECT_DOUBLE_EQ(file.divergence.error, std::sqrt(8.0 / 6));
  EXPECT_DOUBLE_EQ(file.divergence.median, 3.5);
  EXPECT_NEAR(file.divergence.percentile_99, 8.8, 1e-9);
  EXPECT_DOUBLE_EQ(file.divergence.largest, 9);
  EXPECT_THAT(file.divergence.chunks, ElementsAre(1.5, 6.5, 4));
  EXPECT_EQ(file.divergence.worst_chunk, 1U);
  EXPECT_NEAR(file.perplexity, std::exp(2), 1e-9);
  EXPECT_DOUBLE_EQ(file.top_token_agreement, 4.0 / 6);
}

TEST(Chart, LabelsPointsByTypeOrElseByNameAndKeepsNamesText) {
  ScoreReport report;
  report.files = {{.path = "a.gguf", .type = "Q8_0", .bytes = 900, .divergence = {.mean = 0}},
                  {.path = "<b>&\1.gguf", .type = "Q4_0", .bytes = 500, .divergence = {.mean = 0.1, .error = 0.2}},
                  {.path = "c.gguf", .type = "Q4_0", .bytes = 500, .divergence = {.mean = 0.1}}};
  const std::string svg = chart_svg(report);
  for (const char* label : {">Q8_0</text>", ">&#60;b&#62;&#38;?</text>", ">c</text>"})
    EXPECT_THAT(svg, HasSubstr(label));
  for (const size_t count : {3, 1, 0}) {
    report.files.resize(count);
    EXPECT_THAT(chart_svg(report),
                testing::AllOf(testing::EndsWith("</svg>\n"), testing::Not(testing::ContainsRegex("nan|inf"))));
  }
}

}  // namespace
}  // namespace togguf::evaluate
