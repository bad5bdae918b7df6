#include "io/os/mapping.h"

#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <tuple>

#include "io/os/arena.h"
#include "io/transfer/transfer_queue.h"
#include "tests/support/scratch.h"

namespace togguf::test {
namespace {

// A mapping whose file has shrunk, so that reading it raises SIGBUS.
class ShrunkMapping {
 public:
  ShrunkMapping() {
    const Scratch scratch;
    const Path path = scratch.write("shard", std::string(arena_.memory().size(), 'x'));
    io::map_at(arena_.memory(), io::File::open_to_read(path), 0);
    std::filesystem::resize_file(path, 1);
  }

  std::span<std::byte> memory() const { return arena_.memory(); }
  std::byte read() const { return *static_cast<const volatile std::byte*>(&memory().back()); }

 private:
  io::Arena arena_{2 * io::block_size()};
};

// As Python's: it remembers the action before it, and puts that back when disabled and when it has reported a signal.
struct FaultHandler {
  static inline struct sigaction previous;
  static inline std::atomic<bool> is_enabled = false;

  static void enable() {
    struct sigaction action = {};
    action.sa_handler = [](int) {
      if (!is_enabled) _exit(3);  // Python's would return, and the fault recur for ever
      disable();
      std::ignore = write(STDERR_FILENO, "reported", 8);
      raise(SIGBUS);
    };
    action.sa_flags = SA_NODEFER;
    sigaction(SIGBUS, &action, &previous);
    is_enabled = true;
  }
  static void disable() {
    is_enabled = false;
    sigaction(SIGBUS, &previous, nullptr);
  }
};

class BusErrors : public testing::Test {
 protected:
  // Without a sanitizer's handler.
  BusErrors() {
    const struct sigaction plain = {};
    sigaction(SIGBUS, &plain, &outer_);
  }
  ~BusErrors() override { sigaction(SIGBUS, &outer_, nullptr); }

  template <typename Action>
  static void guarded_run(const Action& meanwhile) {
    const ShrunkMapping mapping;
    const io::MappingGuard guard(mapping.memory());
    meanwhile();
    io::MappingGuard::renew();
    EXPECT_FALSE(guard.tripped());
    EXPECT_EQ(mapping.read(), std::byte{0});
    EXPECT_TRUE(guard.tripped());
  }

  static void expect_foreign_fault_kills() {
    const ShrunkMapping foreign;
    const char* said = FaultHandler::is_enabled ? "^reported$" : "^$";
    EXPECT_EXIT((prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L), foreign.read()), testing::KilledBySignal(SIGBUS), said);
  }

 private:
  struct sigaction outer_ = {};
};

TEST_F(BusErrors, ASentSignalReachesTheHostsHandlerWhichIsBackAfterTheRun) {
  static std::atomic<int> calls;
  calls = 0;
  void (*const count)(int) = [](int) { ++calls; };
  signal(SIGBUS, count);
  guarded_run([] { raise(SIGBUS); });
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(signal(SIGBUS, SIG_IGN), count);
  guarded_run([] { raise(SIGBUS); });
}

TEST_F(BusErrors, ASentSignalKillsAHostWithoutAHandler) {
  guarded_run([] {
    EXPECT_EXIT((prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L), raise(SIGBUS)), testing::KilledBySignal(SIGBUS), "");
  });
}

// It is switched before, during or after each of two runs, in every combination.
TEST_F(BusErrors, OursAreMendedAndOthersPassedOnWheneverAFaultHandlerComesOrGoes) {
  for (unsigned moments = 0; moments < 32; ++moments) {
    SCOPED_TRACE(moments);
    const auto reach = [moments](unsigned moment) {
      if ((moments >> moment & 1) != 0) FaultHandler::is_enabled ? FaultHandler::disable() : FaultHandler::enable();
    };
    reach(0);
    guarded_run([&] { reach(1); });
    reach(2);
    guarded_run([&] {
      reach(3);
      io::MappingGuard::renew();
      expect_foreign_fault_kills();
    });
    reach(4);
    expect_foreign_fault_kills();
    if (FaultHandler::is_enabled) FaultHandler::disable();
  }
}

}  // namespace
}  // namespace togguf::test
