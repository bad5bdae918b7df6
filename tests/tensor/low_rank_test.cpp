#include "tensor/schemes/low_rank.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <functional>
#include <random>
#include <set>

#include "tensor/encoding_description.h"
#include "tests/support/view_values.h"
#include "tests/tensor/checkpoints.h"

namespace togguf::test {
namespace {

// Whole numbers, so that every sum is exact with and without FMA.
class Merges : public testing::Test {
 protected:
  static constexpr uint64_t kRows = 40;
  static constexpr uint64_t kColumns = 96;
  static constexpr uint64_t kRank = 3;

  View stored(const Shape& shape, io::Dtype dtype = io::Dtype::BF16) {
    std::vector<float> values(element_count(shape));
    std::ranges::generate(values, [this] { return static_cast<float>(random_() % 7) - 3; });
    return joined(folders_.emplace_back(), {weight("w", shape, values, dtype)}).at("w");
  }

  View gptq_matrix() {
    std::vector<uint32_t> words(kColumns / 8 * kRows);
    std::ranges::generate(words, std::ref(random_));
    const std::vector<uint32_t> zero_points(words.begin(), words.begin() + 3 * kRows / 8);
    return joined(folders_.emplace_back(),
                  {raw_weight("w.qweight", io::Dtype::I32, {kColumns / 8, kRows}, words),
                   raw_weight("w.qzeros", io::Dtype::I32, {3, kRows / 8}, zero_points),
                   weight("w.scales", {3, kRows}, std::vector<float>(3 * kRows, 2), io::Dtype::F16)},
                  R"({"quant_method": "gptq", "bits": 4, "group_size": 32})")
        .at("w.weight");
  }

  LowRankUpdate update() {
    return {stored({kRows, kRank}, io::Dtype::F32), stored({kRank, kColumns}, io::Dtype::F16).transpose(0, 1), 2};
  }

  std::vector<View> bases() {
    return {stored({kRows, kColumns}), stored({kColumns, kRows}).transpose(0, 1),
            stored({3, kRows, kColumns}).select(0, 1), gptq_matrix(),
            plus_low_rank(stored({kRows, kColumns}), update())};
  }

  static std::vector<float> sum_of(const View& base, const LowRankUpdate& update) {
    std::vector<float> sum = view_values(base);
    const std::vector<float> of_rows = view_values(update.of_rows);
    const std::vector<float> of_columns = view_values(update.of_columns);
    const uint64_t columns = base.size(1);
    for (size_t i = 0; i < sum.size() * kRank; ++i) {
      const size_t at = i / kRank;
      sum[at] +=
          update.scale * of_rows[at / columns * kRank + i % kRank] * of_columns[at % columns * kRank + i % kRank];
    }
    return sum;
  }

  static std::vector<float> stretched(std::vector<float> sum, const LowRankUpdate& update) {
    const auto line_of = [&](size_t i) { return update.magnitudes_of_rows ? i / kColumns : i % kColumns; };
    const std::vector<float> lengths = view_values(update.magnitudes.value());
    std::vector<double> squares(lengths.size());
    for (size_t i = 0; i < sum.size(); ++i) squares[line_of(i)] += sum[i] * sum[i];
    for (size_t i = 0; i < sum.size(); ++i) {
      sum[i] *= lengths[line_of(i)] / static_cast<float>(std::sqrt(squares[line_of(i)]));
    }
    return sum;
  }

 private:
  std::mt19937 random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  std::deque<Scratch> folders_;
};

TEST_F(Merges, AreRightOverAnyBaseThroughAnyView) {
  for (const View& base : bases()) {
    const LowRankUpdate plain = update();
    expect_values_through_views(plus_low_rank(base, plain), sum_of(base, plain));
  }
}

TEST_F(Merges, GiveEachLineItsMagnitudeHoweverLittleOfItIsRead) {
  for (const View& base : bases()) {
    for (const bool of_rows : {true, false}) {
      LowRankUpdate dora = update();
      dora.magnitudes = stored({of_rows ? kRows : kColumns});
      dora.magnitudes_of_rows = of_rows;
      expect_values_through_views(plus_low_rank(base, dora), stretched(sum_of(base, dora), dora));
    }
  }
}

TEST_F(Merges, FollowRowsThatAreReorderedOrJoined) {
  const View reordered = stored({5, 4, 2, kColumns}).transpose(1, 2).reshape({kRows, kColumns});
  for (const View& base : {reordered, View::concat({stored({7, kColumns}), stored({kRows - 7, kColumns})})}) {
    LowRankUpdate dora = update();
    dora.magnitudes = stored({kRows});
    EXPECT_EQ(view_values(plus_low_rank(base, dora)), stretched(sum_of(base, dora), dora));
  }
}

TEST_F(Merges, ReadOnlyAJobsShareOfAnEmbeddingsFactor) {
  constexpr uint64_t kTokens = 20'000;
  const View base = stored({kTokens, 2});
  const LowRankUpdate of_tokens = {stored({kRank, kTokens}).transpose(0, 1), stored({2, kRank})};
  const View merged = plus_low_rank(base, of_tokens);
  const std::vector<float> all = sum_of(base, of_tokens);
  EXPECT_THAT(view_values(merged.slice(0, 500, 10)), testing::ElementsAreArray(&all[1000], 20));
  uint64_t bytes = 0;
  for (const io::ByteRange& range : source_ranges(*merged.pieces()[0].source, {1000, 1020})) bytes += range.size;
  EXPECT_EQ(bytes, 2 * (20 + 10 * kRank + 2 * kRank));
}

TEST_F(Merges, OfStackedExpertsShareOneReadOfTheirInterleavedFactor) {
  constexpr uint64_t kExperts = 12;
  const View interleaved = stored({kRows, kRank, kExperts});
  std::vector<View> experts;
  for (uint64_t expert = 0; expert < kExperts; ++expert) {
    const View base = stored({kRows, kColumns});
    const LowRankUpdate own = {interleaved.select(2, expert), stored({kColumns, kRank})};
    experts.push_back(plus_low_rank(base, own));
    EXPECT_EQ(view_values(experts.back()), sum_of(base, own));
  }
  const auto factor_range = [](const View& expert) {
    const io::ByteRange range = source_ranges(*expert.pieces()[0].source, {0, kRows * kColumns}).at(1);
    return std::pair(range.offset, range.size);
  };
  EXPECT_EQ(factor_range(experts.front()), factor_range(experts.back()));
}

TEST_F(Merges, AreDescribedByAllThatDecidesTheirWeights) {
  const View base = stored({kRows, kColumns});
  std::vector<LowRankUpdate> updates(5, update());
  updates[1].scale = 3;
  updates[2].of_rows = stored({kRows, kRank});
  updates[3].of_columns = stored({kColumns, kRank}, io::Dtype::F16);
  updates[4].magnitudes = stored({kRows});
  std::set<std::string> descriptions;
  for (const LowRankUpdate& each : updates) {
    descriptions.insert(describe(plus_low_rank(base, each).pieces()[0].source->encoding));
  }
  EXPECT_EQ(descriptions.size(), updates.size());
}

TEST_F(Merges, RefuseABaseWhoseRowsAreNotWhole) {
  for (const View& base : {stored({kRows, kColumns + 1}).slice(1, 0, kColumns), stored({kRows, kColumns}).plus(1)}) {
    EXPECT_THAT(error_of([&] { plus_low_rank(base, update()); }), testing::HasSubstr("no adapter can be merged"));
  }
}

}  // namespace
}  // namespace togguf::test
