#include "pipeline/stream/workers.h"

#include <gtest/gtest.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "io/os/machine.h"
#include "pipeline/run.h"
#include "tests/support/sample_gguf.h"
#include "tests/support/scratch.h"

namespace togguf::test {
namespace {

constexpr auto kParallelism = tbb::global_control::max_allowed_parallelism;

TEST(Workers, MoreThanTheCoresRunAtOnceWhateverLimitTheHostHasSet) {
  const tbb::global_control hosts_limit(kParallelism, 1);
  const unsigned threads = io::usable_cores() + 3;
  std::atomic<unsigned> arrived = 0;
  std::atomic<unsigned> met_all = 0;
  const auto patience = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  const auto meet = [&](unsigned) {
    ++arrived;
    while (arrived < threads && std::chrono::steady_clock::now() < patience) std::this_thread::yield();
    if (arrived == threads) ++met_all;
  };
  pipeline::run_with_helpers(threads - 1, [&] { tbb::parallel_for(0U, threads, meet, tbb::simple_partitioner()); });
  EXPECT_EQ(met_all, threads);
}

TEST(Workers, ARunLeavesTheHostsParallelismAlone) {
  const Scratch scratch;
  write_sample_gguf(scratch / "source.gguf");
  const size_t before = tbb::global_control::active_value(kParallelism);
  size_t during = 0;
  const auto look = [&](uint64_t, uint64_t) { during = tbb::global_control::active_value(kParallelism); };
  pipeline::run_plan(pipeline::make_plan({scratch / "source.gguf", scratch / "out.gguf"}),
                     {.threads = static_cast<unsigned>(before + 2), .on_progress = look});
  EXPECT_EQ(during, before);
}

}  // namespace
}  // namespace togguf::test
