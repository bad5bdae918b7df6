#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <random>

#include "evaluate/calibrate/calibration.h"
#include "evaluate/calibrate/statistics_plan.h"
#include "evaluate/calibrate/sum_file.h"
#include "evaluate/runner/memory_plan.h"
#include "io/gguf/gguf.h"
#include "quant/importance/imatrix_file.h"
#include "quant/importance/moments_layout.h"
#include "simd/floats.h"
#include "tests/evaluate/mock_model.h"
#include "tests/support/sample_gguf.h"

namespace togguf::evaluate {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Inputs = std::vector<std::vector<float>>;

// Empty if there is no such tensor.
std::vector<float> stored_values(const Path& path, const std::string& name) {
  const io::GgufFile gguf = io::read_gguf(path);
  const auto tensor = std::ranges::find(gguf.tensors, name, &io::GgufTensor::name);
  if (tensor == gguf.tensors.end()) return {};
  const std::string bytes = io::File::open_to_read(path).read_at(gguf.bytes_of(*tensor).offset, tensor->bytes());
  std::vector<float> values(element_count(tensor->shape));
  if (tensor->type == TensorType::F32) bytes.copy(reinterpret_cast<char*>(values.data()), bytes.size());
  if (tensor->type == TensorType::F16)
    simd::widen_f16(std::as_bytes(std::span(bytes)).data(), values.size(), values.data());
  return values;
}

double moment_of(const Inputs& inputs, size_t row, size_t column) {
  double sum = 0;
  for (const std::vector<float>& input : inputs) sum += double{input[row]} * input[column];
  return sum;
}

// Tries a seeded sample of the pairs. The spans are 256 wide.
void expect_correlations(const float* stored, const Inputs& inputs) {
  std::minstd_rand random(1);
  for (size_t row = 0; row < inputs.front().size(); ++row) {
    const size_t first = round_down(row, 256);
    if (row == first) continue;
    for (const size_t column : {row - 1, first + random() % (row - first)}) {
      const double expected =
          moment_of(inputs, row, column) / std::sqrt(moment_of(inputs, row, row) * moment_of(inputs, column, column));
      ASSERT_NEAR(stored[quant::correlation_count(first, 256) + quant::triangle_size(row - first) + column - first],
                  expected, 1e-3)
          << row << ", " << column;
    }
  }
}

class Calibrate : public testing::Test {
 protected:
  static constexpr size_t kChunks = 5;
  static constexpr size_t kLength = 80;

  CalibrateReport run() const { return run_calibration(options_, {}); }
  std::string refusal() const {
    return test::error_of([&] { run(); });
  }
  std::vector<float> stored(const std::string& name) const { return stored_values(options_.output, name); }

  Tokens tokens() const {
    Tokens all(kChunks * kLength, test::ByteTokenizer::kStart);
    for (size_t index = 0; index < all.size(); ++index) {
      if (index % kLength > 0) all[index] = static_cast<unsigned char>(text_[index - 1]);
    }
    return all;
  }

  test::Scratch scratch_;
  test::MockRuntime runtime_;
  std::string text_ = test::random_letters(kChunks * kLength + 9, 1);
  CalibrateOptions options_ = {.source = test::write_mock_model(scratch_ / "model.gguf"),
                               .output = scratch_ / "out.gguf",
                               .text = {.files = {scratch_.write("text.txt", text_)}, .chunk_tokens = kLength},
                               .span = 256,
                               .runtime = {.path = test::MockRuntime::program()},
                               .resources = {.threads = 2}};
};

TEST_F(Calibrate, ADenseTensorHasItsDiagonalAndEachSpansCorrelations) {
  const CalibrateReport report = run();
  Inputs inputs;
  for (const int32_t token : tokens()) inputs.push_back(test::mock_input(token, 0, 288));
  for (const std::string name : {"blk.0.attn_q.weight", "blk.0.attn_k.weight"}) {
    EXPECT_THAT(stored(name + ".counts"), ElementsAre(400));
    const std::vector<float> squares = stored(name + ".in_sum2");
    for (size_t column = 0; column < 288; ++column)
      ASSERT_NEAR(squares.at(column), moment_of(inputs, column, column), 1e-3);
  }
  const std::vector<float> correlations = stored("blk.0.attn_q.weight.correlations");
  ASSERT_EQ(correlations.size(), quant::correlation_count(288, 256));
  expect_correlations(correlations.data(), inputs);
  EXPECT_TRUE(stored("blk.0.attn_k.weight.correlations").empty());
  EXPECT_TRUE(stored("blk.0.ffn_gate_inp.weight.correlations").empty());
  EXPECT_THAT(
      io::read_gguf(options_.output).metadata.find(quant::kSharedInputsKey)->texts(),
      ElementsAre("blk.0.attn_k.weight=blk.0.attn_q.weight", "blk.0.ffn_up_exps.weight=blk.0.ffn_gate_exps.weight"));
  EXPECT_EQ(report.bytes, file_size(options_.output));
  EXPECT_THAT(test::names_in(scratch_.path()), ElementsAre("model.gguf", "out.gguf", "text.txt"));
}

TEST_F(Calibrate, ExpertsGetTheirOwnTokensAndThePooledMomentsAreTheSameWithoutTheirOwn) {
  for (const bool has_own : {true, false}) {
    if (!has_own) options_.max_size = 1;
    const CalibrateReport report = run();
    for (const auto& [name, columns] :
         {std::pair<std::string, size_t>{"blk.0.ffn_gate_exps.weight", 64}, {"blk.0.ffn_down_exps.weight", 32}}) {
      Inputs pooled;
      std::vector<Inputs> own(test::kMockExperts);
      for (const int32_t token : tokens()) {
        for (const int32_t choice : {0, 1}) {
          pooled.push_back(test::mock_input(token, columns == 32 ? choice : 0, columns));
          own[test::mock_expert(token, choice)].push_back(pooled.back());
        }
      }
      EXPECT_THAT(std::ranges::find(report.tensors, name, &CalibratedTensor::name)->expert_tokens,
                  ElementsAre(own[0].size(), own[1].size(), own[2].size(), 0));
      EXPECT_NEAR(stored(name + ".in_sum2").at(2 * columns + 5), moment_of(own[2], 5, 5), 1e-3);
      expect_correlations(&stored(name + ".correlations").at(0), pooled);
      const std::vector<float> each = stored(name + ".expert_correlations");
      ASSERT_EQ(each.size(), has_own ? test::kMockExperts * quant::triangle_size(columns) : 0);
      if (!has_own) continue;
      expect_correlations(&each[quant::triangle_size(columns)], own[1]);
      EXPECT_EQ(each.back(), 0);
    }
    EXPECT_THAT(report.notices.back().text, HasSubstr("1 of the experts saw no token, such as number 3 of layer 0"));
  }
}

TEST_F(Calibrate, EachHeadOfLatentAttentionAndATiedOutputHaveEntries) {
  run();
  EXPECT_THAT(stored("blk.0.attn_v_b.weight.counts"), ElementsAre(400, 400, 400));
  EXPECT_EQ(stored("blk.0.attn_v_b.weight.expert_correlations").size(), 3 * quant::triangle_size(32));
  EXPECT_EQ(stored("token_embd.weight.correlations").size(), quant::triangle_size(32));
}

TEST_F(Calibrate, ThePlainFileIsThatOfADiagonalOnlyRunAndReadsAsAnImatrix) {
  options_.plain_imatrix = scratch_ / "plain.gguf";
  run();
  options_.plain_imatrix.reset();
  options_.diagonal_only = true;
  run();
  EXPECT_TRUE(test::contents(scratch_ / "plain.gguf") == test::contents(options_.output));
  const quant::ImatrixIndex index = quant::read_imatrix_index(io::File::open_to_read(options_.output));
  EXPECT_EQ(index.entries.size(), 8U);
  EXPECT_EQ(index.dataset, "text.txt");
  EXPECT_EQ(index.chunks, kChunks);
  EXPECT_EQ(io::read_gguf(options_.output).tensors.size(), 16U);
}

TEST_F(Calibrate, KilledAtAnyInputAndResumedElsewhereGivesTheSameBytes) {
  run();
  const std::string whole = test::contents(options_.output);
  const test::Scratch elsewhere;
  options_.output = elsewhere / "other.gguf";
  options_.text.files = {elsewhere.write("text.txt", text_)};
  options_.resources.threads = 1;
  constexpr int kInputsInABatch = 6;
  for (int inputs = 2; inputs < 3 * kInputsInABatch; inputs += 3) {
    runtime_.die_after(inputs);
    EXPECT_THAT(refusal(), HasSubstr("died of signal 9"));
    EXPECT_FALSE(exists(options_.output));
    runtime_.die_after(std::nullopt);
    EXPECT_EQ(run().chunks_resumed > 0, inputs >= kInputsInABatch);
    EXPECT_TRUE(test::contents(options_.output) == whole) << inputs;
    remove(options_.output);
  }
}

TEST_F(Calibrate, SumsOfOtherWeightsOrTextAreNeverKept) {
  for (const bool changes_model : {true, false}) {
    runtime_.die_after(8);
    refusal();
    runtime_.die_after(std::nullopt);
    changes_model ? test::write_mock_model(options_.source, 1) : scratch_.write("text.txt", "!" + text_.substr(1));
    const CalibrateReport report = run();
    EXPECT_EQ(report.chunks_resumed, 0U);
    EXPECT_EQ(report.notices.front().code, "calibration-restarted");
  }
}

TEST_F(Calibrate, AStopKeepsTheWorkAndProgressCountsTokens) {
  std::atomic<bool> stop = false;
  std::vector<uint64_t> seen;
  const Observer observer = {
      .on_progress = [&](uint64_t done, uint64_t total) { seen = {done, total}, stop = done > 2 * kLength; },
      .stop = &stop};
  EXPECT_THAT(test::error_of([&] { run_calibration(options_, observer); }), HasSubstr("[interrupted-resumable]"));
  EXPECT_THAT(seen, ElementsAre(4 * kLength, kChunks * kLength));
  EXPECT_EQ(run().chunks_resumed, 2U);
}

TEST_F(Calibrate, PartsAddUpToTheWhole) {
  run();
  const std::string name = "blk.0.ffn_down_exps.weight.in_sum2";
  std::vector<float> rest = stored(name);
  options_.output = scratch_ / "part-{part}.gguf";
  for (const size_t index : {0, 1}) {
    options_.part = {index, 2};
    EXPECT_EQ(run().chunks, 3 - index);
    std::ranges::transform(rest, stored_values(scratch_ / fmt::format("part-{}.gguf", index + 1), name), rest.begin(),
                           std::minus());
  }
  EXPECT_THAT(rest, testing::Each(testing::FloatNear(0, 1e-3)));
  options_.part = {5, 6};
  EXPECT_THAT(refusal(), HasSubstr("leaves none for part 6 of 6"));
}

TEST_F(Calibrate, ADryRunNeedsNoRuntimeAndForetellsTheSize) {
  const CalibrateReport real = run();
  remove(options_.output);
  options_.dry_run = true;
  options_.runtime.path = scratch_.path();
  const CalibrateReport dry = run();
  EXPECT_EQ(dry.bytes, real.bytes);
  EXPECT_EQ(dry.work_bytes, real.work_bytes);
  EXPECT_FALSE(exists(options_.output));
}

TEST_F(Calibrate, BadInputIsRefusedAndLeavesNothingBehind) {
  const auto refusal_with = [&](const auto& change) {
    CalibrateOptions options = options_;
    change(options);
    return test::error_of([&] { run_calibration(options, {}); });
  };
  const Path other = test::write_mock_model(scratch_ / "nan.gguf", NAN);
  const Path chats = scratch_.write("chats.jsonl", R"([{"role": "user", "content": "hi"}])");
  EXPECT_THAT(refusal_with([&](auto& options) { options.output = options.source; }), HasSubstr("[output-is-input]"));
  EXPECT_THAT(refusal_with([&](auto& options) { options.plain_imatrix = options.text.files[0]; }),
              HasSubstr("[output-is-input]"));
  EXPECT_THAT(refusal_with([&](auto& options) { options.output = other; }), HasSubstr("is a model"));
  EXPECT_THAT(refusal_with([&](auto& options) { options.span = 300; }), HasSubstr("multiple of 256"));
  EXPECT_THAT(refusal_with([&](auto& options) { options.source = other; }),
              HasSubstr("input of token_embd.weight is not finite"));
  EXPECT_THAT(refusal_with([&](auto& options) { options.text.files = {chats}; }), HasSubstr("[unknown-chat-template]"));
  EXPECT_THAT(refusal_with([&](auto& options) { options.runtime.path = scratch_.path(); }),
              HasSubstr("llama-cpp-python` installs one [no-llama-cpp]"));
  EXPECT_THAT(refusal_with([&](auto& options) { options.runtime.path = "/bin/false"; }), HasSubstr("exited with 1"));
  EXPECT_THAT(test::names_in(scratch_.path()), ElementsAre("chats.jsonl", "model.gguf", "nan.gguf", "text.txt"));
}

TEST(SumFile, ReopenedAtAnyMomentHoldsWhatWasLastSaved) {
  const test::Scratch scratch;
  std::mt19937 random(1);
  std::array<uint32_t, 3> saved = {};
  uint64_t saves = 0;
  for (int life = 0; life < 12; ++life) {
    SumFile sums(scratch / "sums", "identity", {4, 4, 4});
    std::array<uint32_t, 3> values = {1, 1, 1};
    for (size_t block = 0; block < 3; ++block) sums.read(block, std::as_writable_bytes(std::span(&values[block], 1)));
    ASSERT_EQ(values, saved);
    ASSERT_EQ(sums.saved().chunks, saves);
    for (int step = 0; step < 8; ++step) {
      const size_t block = random() % 3;
      values[block] = random();
      sums.write(block, std::as_bytes(std::span(&values[block], 1)));
      if (random() % 5 != 0) continue;
      sums.save({++saves, 1});
      saved = values;
    }
  }
  resize_file(scratch / "sums", 20);
  EXPECT_EQ(SumFile(scratch / "sums", "identity", {4, 4, 4}).saved().chunks, 0U);
}

TEST(StatisticsPlan, ExpertsGetTheirOwnMomentsCheapestFirstAndOnlyWithEnoughTokens) {
  Metadata metadata;
  metadata.set("general.architecture", "a");
  metadata.set("a.expert_used_count", uint32_t{8});
  const std::vector<ModelTensorFacts> tensors = {{"blk.0.ffn_gate_exps.weight", {256, 2048, 7168}, true},
                                                 {"blk.0.ffn_down_exps.weight", {256, 7168, 2048}, true}};
  const auto moments = [&](uint64_t max_size, uint64_t tokens) {
    const StatisticsPlan plan =
        plan_statistics(expected_rehearsal(metadata, tensors, 512).products, tensors, {false, 4096, max_size, tokens});
    return std::pair(plan.inputs.at(0).moments, plan.inputs.at(1).moments);
  };
  using enum Moments;
  EXPECT_EQ(moments(10'000'000'000, 1 << 20), std::pair(each, each));
  EXPECT_EQ(moments(7'000'000'000, 1 << 20), std::pair(pooled, each));
  EXPECT_EQ(moments(1'000'000'000, 1 << 20), std::pair(pooled, pooled));
  EXPECT_EQ(moments(10'000'000'000, 1 << 15), std::pair(pooled, each));
}

TEST(MemoryPlan, BatchesFitTheBudgetUnlessOneChunkDoesNot) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    const uint64_t budget = (64 << 20) + random() % (uint64_t{16} << 30);
    const MemoryPlan::Needs needs = {
        random() % (1 << 26), random() % (1 << 28), 1 + random() % (1 << 30), 512, 1 + random() % 1000, 256,
        uint64_t{1} << 40};
    Notices notices;
    const MemoryPlan::Batches batches = MemoryPlan({.threads = 1, .memory = budget}).batches(needs, notices);
    ASSERT_TRUE(batches.chunks >= 1 && batches.chunks <= needs.chunks);
    ASSERT_GT(batches.planned_bytes, needs.fixed_bytes + needs.resident_bytes + batches.chunks * needs.chunk_bytes);
    ASSERT_EQ(batches.planned_bytes > budget, !notices.empty());
    ASSERT_TRUE(notices.empty() || batches.chunks == 1);
  }
}

}  // namespace
}  // namespace togguf::evaluate
