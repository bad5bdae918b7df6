#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <togguf/togguf.h>

#include "tests/support/sample_gguf.h"
#include "tests/support/scratch.h"

namespace togguf::test {
namespace {

TEST(Api, PlansThenRunsAndTheCallbackCanStopIt) {
  const Scratch scratch;
  write_sample_gguf(scratch / "in.gguf");
  Conversion conversion({scratch / "in.gguf", scratch / "{type}.gguf", {"q8_0"}});
  const OutputFile output = conversion.outputs().at(0);
  EXPECT_EQ(output.path, scratch / "Q8_0.gguf");

  EXPECT_FALSE(conversion.run([](uint64_t, uint64_t) { return false; }).finished);
  EXPECT_THAT(names_in(scratch.path()), testing::ElementsAre("in.gguf"));

  uint64_t announced = 0;
  const ConversionSummary summary = conversion.run([&](uint64_t, uint64_t total) { return (announced = total) > 0; });
  EXPECT_TRUE(summary.finished);
  EXPECT_EQ(summary.bytes_read, announced);
  EXPECT_EQ(std::filesystem::file_size(output.path), output.bytes);
  EXPECT_THROW(Conversion({scratch / "in.gguf", scratch / "out.gguf", {"q9"}}), std::exception);
  EXPECT_THROW(Conversion({scratch / "in.gguf", ""}), std::exception);
  EXPECT_EQ(Conversion({scratch / "in.gguf", scratch / "out.gguf", {}}).outputs().at(0).type, "BF16");
}

}  // namespace
}  // namespace togguf::test
