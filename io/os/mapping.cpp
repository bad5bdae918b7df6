#include "io/os/mapping.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <mutex>
#include <random>
#include <utility>

#include "io/transfer/transfer_queue.h"

namespace togguf::io {
namespace {

struct GuardedRegion {
  std::atomic<std::byte*> start = nullptr;
  std::atomic<size_t> size = 0;
  std::atomic<bool> tripped = false;
};

std::array<GuardedRegion, 64> guarded_regions;

bool mend_guarded_page(std::byte* address) {
  for (GuardedRegion& region : guarded_regions) {
    std::byte* start = region.start;
    if (address < start || address >= start + region.size) continue;
    region.tripped = true;
    std::byte* page = address - (address - start) % block_size();
    return mmap(page, block_size(), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
  }
  return false;
}

void handle_bus_error(struct sigaction& displaced, siginfo_t* info, void* context) {
  const bool is_fault = info->si_code > 0;  // else it was sent, and has no address
  if (is_fault && mend_guarded_page(static_cast<std::byte*>(info->si_addr))) return;
  const struct sigaction action = displaced;
  if (action.sa_handler == SIG_IGN && !is_fault) return;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    signal(SIGBUS, SIG_DFL);
    raise(SIGBUS);
    return;
  }
  if ((action.sa_flags & SA_RESETHAND) != 0) displaced.sa_handler = SIG_DFL;
  if ((action.sa_flags & SA_SIGINFO) != 0) {
    action.sa_sigaction(SIGBUS, info, context);
  } else {
    action.sa_handler(SIGBUS);
  }
}

// Python's faulthandler remembers the handler that it displaced, and passes signals on to it or puts it back. With one
// handler for each action that togguf displaces, such a chain neither runs in a circle nor revives a disabled link.
constexpr size_t kBusHandlerCount = 8;
std::array<struct sigaction, kBusHandlerCount> displaced_bus_actions;

template <size_t kIndex>
void on_bus_error(int /*signal*/, siginfo_t* info, void* context) {
  handle_bus_error(displaced_bus_actions[kIndex], info, context);
}

constexpr auto kBusHandlers = []<size_t... kIndices>(std::index_sequence<kIndices...>) {
  return std::array{&on_bus_error<kIndices>...};
}(std::make_index_sequence<kBusHandlerCount>());

std::mutex bus_handler_mutex;  // guards the two counts, and changes of the action
size_t living_guards = 0;
size_t bus_handlers_used = 0;

struct sigaction current_bus_action() {
  struct sigaction action = {};
  sigaction(SIGBUS, nullptr, &action);
  return action;
}

// kBusHandlerCount for an action that is not togguf's.
size_t bus_handler_index(const struct sigaction& action) {
  return std::ranges::find(kBusHandlers, action.sa_sigaction) - kBusHandlers.begin();
}

void install_bus_handler() {
  const struct sigaction current = current_bus_action();
  if (bus_handler_index(current) < kBusHandlerCount) return;
  const auto used = std::span(displaced_bus_actions).first(std::min(bus_handlers_used, kBusHandlerCount));
  size_t index = std::ranges::find_if(
                     used, [&](const struct sigaction& earlier) { return earlier.sa_handler == current.sa_handler; }) -
                 used.begin();
  if (index == used.size()) index = bus_handlers_used++ % kBusHandlerCount;
  displaced_bus_actions[index] = current;
  struct sigaction action = {};
  action.sa_sigaction = kBusHandlers[index];
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  sigaction(SIGBUS, &action, nullptr);
}

// Not mincore, which calls every page of a file resident unless the user owns it.
bool is_cached(const ByteRange& range) {
  const File file = File::open_to_read(range.file->path);
  if (is_in_memory(file)) return true;  // which refuses RWF_NOWAIT
  posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_RANDOM);
  char byte = 0;
  const iovec target = {&byte, 1};
  // A miss starts reading that page, so the same spot would pass for cached in the next run.
  const uint64_t spot = range.offset + std::random_device()() % range.size;
  return preadv2(file.descriptor(), &target, 1, spot, RWF_NOWAIT) == 1;
}

}  // namespace

void map_at(std::span<std::byte> place, const File& file, uint64_t offset) {
  if (mmap(place.data(), place.size(), PROT_READ, MAP_SHARED | MAP_FIXED, file.descriptor(), offset) == MAP_FAILED) {
    throw SystemError(file.path(), "map").with({"cannot-map"});
  }
}

void unmap_at(std::span<std::byte> place) noexcept {
  // On failure the pages stay until the next mapping replaces them.
  if (!place.empty()) {
    // NOLINTNEXTLINE(bugprone-unused-return-value)
    mmap(place.data(), place.size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  }
}

bool is_in_memory(const File& file) {
  struct statfs system = {};
  return fstatfs(file.descriptor(), &system) == 0 && system.f_type == TMPFS_MAGIC;
}

bool mostly_cached(std::span<const ByteRange> sample) {
  size_t cached = 0;
  for (const ByteRange& range : sample) cached += is_cached(range) ? 1 : 0;
  return 8 * cached > 7 * sample.size();
}

MappingGuard::MappingGuard(std::span<std::byte> region) {
  for (; slot_ < guarded_regions.size(); ++slot_) {
    std::byte* unused = nullptr;
    if (!guarded_regions[slot_].start.compare_exchange_strong(unused, region.data())) continue;
    guarded_regions[slot_].tripped = false;
    guarded_regions[slot_].size = region.size();
    const std::lock_guard lock(bus_handler_mutex);
    ++living_guards;
    install_bus_handler();
    return;
  }
  throw Error("more than {} conversions at once in one process", guarded_regions.size());
}

MappingGuard::~MappingGuard() {
  guarded_regions[slot_].size = 0;
  guarded_regions[slot_].start = nullptr;
  const std::lock_guard lock(bus_handler_mutex);
  const size_t index = bus_handler_index(current_bus_action());
  if (--living_guards == 0 && index < kBusHandlerCount) sigaction(SIGBUS, &displaced_bus_actions[index], nullptr);
}

void MappingGuard::renew() {
  const std::lock_guard lock(bus_handler_mutex);
  install_bus_handler();
}

bool MappingGuard::tripped() const { return guarded_regions[slot_].tripped; }

}  // namespace togguf::io
