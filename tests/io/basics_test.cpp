#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cmath>
#include <random>
#include <thread>

#include "base/json.h"
#include "base/text.h"
#include "io/os/arena.h"
#include "io/os/machine.h"
#include "io/transfer/transfer_queue.h"
#include "tests/support/scratch.h"

namespace togguf::test {
namespace {

TEST(Json, ReadsWhatPythonWrites) {
  const auto json = Json::parse(
      "\xEF\xBB\xBF"
      R"({"a": NaN, "b": [-Infinity, 1e3], "c": 4096.0, "d": null, "e": "NaN \" Infinity",)"
      R"( "f": 1000000000000000019884624838656})",
      "config.json");
  EXPECT_TRUE(std::isnan(json.get<float>("a")));
  EXPECT_THAT(json.get<std::vector<double>>("b"), testing::ElementsAre(-INFINITY, 1000));
  EXPECT_EQ(json.get<uint32_t>("c"), 4096);
  EXPECT_EQ(json.get("d", 7U), 7);
  EXPECT_EQ(json.get<std::string>("e"), "NaN \" Infinity");
  EXPECT_EQ(json.get<double>("f"), 1e30);
}

TEST(Json, AnErrorNamesTheFileAndTheKey) {
  const auto json = Json::parse(R"({"text": {"sizes": [1, -2, 2.5], "eps": "small"}})", "config.json").at("text");
  EXPECT_EQ(error_of([&] { json.get<float>("eps"); }),
            R"(config.json: text.eps is "small", but should be a number [bad-input])");
  EXPECT_THAT(error_of([&] { json.get<std::vector<uint32_t>>("sizes"); }), testing::HasSubstr("text.sizes[1] is -2"));
  EXPECT_THAT(error_of([&] { json.get<std::vector<int32_t>>("sizes"); }), testing::HasSubstr("text.sizes[2] is 2.5"));
  EXPECT_EQ(error_of([&] { json.at({"a", "b"}); }), "config.json: text has no a or b [bad-input]");
  EXPECT_THAT(error_of([] { Json::parse(std::string(65, '['), "x"); }), testing::HasSubstr("nests deeper"));
}

TEST(File, TextIsReadAsPythonReadsItAndAPipeIsRefusedAtOnce) {
  const Scratch scratch;
  const Path text = scratch.write("text", "\xEF\xBB\xBFone\r\ntwo\rthree\n");
  EXPECT_EQ(io::read_text(text, 100), "one\ntwo\nthree\n");
  EXPECT_THAT(error_of([&] { io::read_text(text, 10); }), testing::HasSubstr("the limit is 10 B"));
  ASSERT_EQ(mkfifo((scratch / "pipe").c_str(), 0600), 0);
  EXPECT_THAT(error_of([&] { io::read_text(scratch / "pipe", 10); }), testing::HasSubstr("is not a file"));
}

TEST(Arena, NeverHandsOutAByteTwiceAndIsWholeOnceAllIsBack) {
  const uint64_t block = io::block_size();
  io::Arena arena(64 * block);
  std::mt19937 random(1);
  std::vector<std::span<std::byte>> held;
  for (int step = 0; step < 2000; ++step) {
    if (const uint64_t size = (1 + random() % 9) * block; arena.has_room(size)) {
      const std::span<std::byte> taken = arena.take(size);
      for (const auto other : held) ASSERT_TRUE(taken.end() <= other.begin() || other.end() <= taken.begin());
      held.push_back(taken);
    } else {
      std::swap(held[random() % held.size()], held.back());
      arena.give_back(held.back());
      held.pop_back();
    }
  }
  for (const auto taken : held) arena.give_back(taken);
  EXPECT_TRUE(arena.has_room(64 * block));
}

TEST(Cgroup, TheTightestLimitOnTheWayUpHoldsInEitherVersion) {
  const Scratch root;
  root.write("job/cpu.max", "250000 100000\n");
  root.write("job/memory.max", "max\n");
  root.write("job/step/cpu.max", "max 100000\n");
  root.write("job/step/memory.max", "268435456\n");
  const io::CgroupLimits second = io::cgroup_limits(root.write("v2", "0::/job/step\n"), root.path());
  EXPECT_EQ(second.cpus, 2.5);
  EXPECT_EQ(second.memory, 256 << 20);

  root.write("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  root.write("cpu,cpuacct/job/cpu.cfs_quota_us", "50000\n");
  root.write("cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
  root.write("memory/memory.limit_in_bytes", "1073741824\n");
  const io::CgroupLimits first =
      io::cgroup_limits(root.write("v1", "4:memory:/hidden\n2:cpu,cpuacct:/job\n"), root.path());
  EXPECT_EQ(first.cpus, 0.5);
  EXPECT_EQ(first.memory, 1 << 30);
}

TEST(Ring, IsNotUsedWhereItCanBeMadeButNotEntered) {
  // A filter binds only the thread that sets it.
  std::thread([] {
    sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_io_uring_enter, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const sock_fprog filter = {std::size(steps), steps};
    ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L), 0);
    ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
    EXPECT_EQ(io::open_ring_queue(1), nullptr);
  }).join();
}

TEST(Machine, ThePeakOutlastsTheMemoryThatMadeIt) {
  constexpr uint64_t kBytes = 32 << 20;
  {
    const io::Arena arena(kBytes);
    std::ranges::fill(arena.memory(), std::byte{1});
  }
  EXPECT_GT(io::peak_resident_bytes(), io::resident_bytes() + kBytes / 2);
}

TEST(Errors, ANulInANameDoesNotHideTheCause) {
  EXPECT_STREQ(InputError("file", "{} is empty", std::string("a\0b", 3)).what(), "file: a\\0b is empty");
}

TEST(Text, SizesAreDecimalWithThreeDigits) {
  EXPECT_EQ(format_bytes(999), "999 B");
  EXPECT_EQ(format_bytes(999'600), "1 MB");
  EXPECT_EQ(format_bytes(2'634'000'000), "2.63 GB");
}

}  // namespace
}  // namespace togguf::test
