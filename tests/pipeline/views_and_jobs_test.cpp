#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "pipeline/jobs/jobs.h"
#include "pipeline/stream/buffer_layout.h"
#include "tensor/source_tensor.h"
#include "tests/support/scratch.h"

namespace togguf::test {
namespace {

using pipeline::Job;
using pipeline::Task;

View stored_view(const Shape& shape) {
  const auto file = std::make_shared<const io::SourceFile>(io::SourceFile{"shard"});
  const SourceTensor source = {"w", {file, 0, 2 * element_count(shape)}, PlainEncoding{io::Dtype::BF16}};
  return View::of(std::make_shared<const SourceTensor>(source), shape);
}

std::vector<uint64_t> source_indices(const View& view) {
  std::vector<uint64_t> indices;
  for (const Piece& piece : view.pieces()) {
    for (uint64_t i = 0; i < piece.size(); ++i) indices.push_back(piece.source_index(i));
  }
  return indices;
}

// A view of three axes beside the same tensor computed element by element.
struct CheckedView {
  View view;
  std::vector<uint64_t> expected;

  void remap(View next, const std::function<Shape(Shape)>& old_position) {
    const Shape& old = view.shape();
    std::vector<uint64_t> values;
    for (uint64_t i = 0; i < element_count(next.shape()); ++i) {
      const Shape at =
          old_position({i / next.size(2) / next.size(1), i / next.size(2) % next.size(1), i % next.size(2)});
      values.push_back(expected[(at[0] * old[1] + at[1]) * old[2] + at[2]]);
    }
    *this = {std::move(next), std::move(values)};
  }

  void change(std::mt19937& random) {
    const size_t axis = random() % 3;
    const size_t other = random() % 3;
    const uint64_t first = random() % view.size(axis);
    const uint64_t count = 1 + random() % (view.size(axis) - first);
    switch (random() % 5) {
      case 0:
        return remap(view.slice(axis, first, count), [&](Shape at) { return at[axis] += first, at; });
      case 1:
        view = view.reshape({view.size(axis), view.size((axis + 1) % 3), view.size((axis + 2) % 3)});
        return;
      case 2:
        return remap(View::concat({view, view}), [&](Shape at) { return at[0] %= view.size(0), at; });
      default:
        return remap(view.transpose(axis, other), [&](Shape at) { return std::swap(at[axis], at[other]), at; });
    }
  }
};

void for_random_views(const std::function<void(const CheckedView&)>& check) {
  std::mt19937 random(7);
  int changes = 0;
  for (int round = 0; round < 300; ++round) {
    CheckedView checked = {stored_view({2U << random() % 3, 2 + random() % 5, 2U << random() % 3})};
    checked.expected.resize(element_count(checked.view.shape()));
    std::iota(checked.expected.begin(), checked.expected.end(), 0);
    // Some layouts cannot be expressed, and must be refused rather than got wrong.
    for (int step = 0; step < 4 && error_of([&] { checked.change(random); }).empty(); ++step, ++changes) check(checked);
  }
  EXPECT_GT(changes, 800);
}

TEST(View, AnyChainOfOperationsPicksTheSameWeightsAsDenseCopies) {
  for_random_views([](const CheckedView& checked) { ASSERT_EQ(source_indices(checked.view), checked.expected); });
}

TEST(View, AShapeAgainstTheConfigNamesTheFileAndTheTensor) {
  EXPECT_EQ(error_of([] { stored_view({4, 6}).expect({6, 4}); }),
            "shard: w has shape [4, 6], but config.json implies [6, 4] [bad-input]");
  EXPECT_THAT(error_of([] { stored_view({4, 6}).split(0, {1, 2}); }), testing::HasSubstr("should have 3 entries"));
  EXPECT_THAT(error_of([] { View::stack({stored_view({4, 6}), stored_view({4, 5})}); }),
              testing::HasSubstr("[1, 4, 5]"));
}

TEST(Jobs, CoverEveryWeightOnceAndStayWithinTheirSpans) {
  for_random_views([](const CheckedView& checked) {
    const View* view = &checked.view;
    std::vector<uint64_t> found(checked.expected.size(), UINT64_MAX);
    for (const Job& job : pipeline::cut_jobs({&view, 1}, /*job_weights=*/10)) {
      for (const Task& task : job) {
        for (uint64_t i = 0; i < task.count; ++i) {
          const uint64_t index = task.piece->source_index(task.first + i);
          ASSERT_TRUE(index >= task.span.first && index < task.span.end);
          ASSERT_EQ(std::exchange(found.at(task.position + i), index), UINT64_MAX);
        }
      }
    }
    ASSERT_EQ(found, checked.expected);
  });
}

struct Reading {
  uint64_t total = 0;
  uint64_t largest = 0;
};

Reading bytes_read_for(const std::vector<const View*>& views) {
  Reading reading;
  for (const Job& job : pipeline::cut_jobs(views)) {
    for (const Task& task : job) EXPECT_EQ(task.count % row_length(task.view->shape()), 0);
    const uint64_t bytes = pipeline::BufferLayout(pipeline::job_ranges(job)).file_bytes();
    reading = {reading.total + bytes, std::max(reading.largest, bytes)};
  }
  return reading;
}

TEST(Jobs, FusedTransposedGateAndUpAreReadOnceAnExpertAtATime) {
  const auto [gate, up] = stored_view({128, 5120, 16384}).transpose(1, 2).split(1, {8192, 8192});
  const Reading reading = bytes_read_for({&gate, &up});
  EXPECT_EQ(reading.total, 2ULL * 128 * 5120 * 16384);
  EXPECT_EQ(reading.largest, 2ULL * 5120 * 16384);
}

TEST(Jobs, InterleavedRowsAreReadOnceInSmallJobs) {
  const View pairs = stored_view({32, 2880, 2, 2880});
  const View gate = pairs.select(2, 0);
  const View up = pairs.select(2, 1);
  const Reading reading = bytes_read_for({&gate, &up});
  EXPECT_EQ(reading.total, 2ULL * 32 * 2880 * 2 * 2880);
  EXPECT_LE(reading.largest, 2 * pipeline::kJobWeights);
}

TEST(Jobs, ARopePermutationIsCutBetweenHeads) {
  const View query = stored_view({64, 2, 64, 8192}).transpose(1, 2).reshape({8192, 8192});
  const Reading reading = bytes_read_for({&query});
  EXPECT_EQ(reading.total, 2ULL * 8192 * 8192);
  EXPECT_LE(reading.largest, 2 * pipeline::kJobWeights);
}

TEST(Jobs, ReachTheFarEndOfATensorOfMoreThanTwoToThe32Weights) {
  const View experts = stored_view({384, 2048, 7168});
  const View* view = &experts;
  const Task last = pipeline::cut_jobs({&view, 1}).back().back();
  EXPECT_EQ(last.position + last.count, 384ULL * 2048 * 7168);
  EXPECT_EQ(pipeline::job_ranges({last})[0].end(), 2ULL * 384 * 2048 * 7168);
}

}  // namespace
}  // namespace togguf::test
