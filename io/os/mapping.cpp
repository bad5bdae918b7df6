#include "io/os/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include <array>
#include <atomic>
#include <csignal>
#include <mutex>
#include <random>

#include "io/transfer/transfer_queue.h"

namespace togguf::io {
namespace {

struct GuardedRegion {
  std::atomic<std::byte*> start = nullptr;
  std::atomic<size_t> size = 0;
  std::atomic<bool> tripped = false;
};

std::array<GuardedRegion, 64> guarded_regions;
struct sigaction earlier_bus_action;

void on_bus_error(int /*signal*/, siginfo_t* info, void* /*context*/) {
  auto* address = static_cast<std::byte*>(info->si_addr);
  for (GuardedRegion& region : guarded_regions) {
    std::byte* start = region.start;
    if (address < start || address >= start + region.size) continue;
    region.tripped = true;
    std::byte* page = address - (address - start) % block_size();
    if (mmap(page, block_size(), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) return;
  }
  // Not ours: the fault recurs, and meets whatever was there before.
  sigaction(SIGBUS, &earlier_bus_action, nullptr);
}

// Not mincore, which calls every page of a file resident unless the user owns it.
bool is_cached(const ByteRange& range) {
  const File file = File::open_to_read(range.file->path);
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

bool mostly_cached(std::span<const ByteRange> sample) {
  size_t cached = 0;
  for (const ByteRange& range : sample) cached += is_cached(range) ? 1 : 0;
  return 8 * cached > 7 * sample.size();
}

MappingGuard::MappingGuard(std::span<std::byte> region) {
  static std::once_flag installed;
  std::call_once(installed, [] {
    struct sigaction action = {};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGBUS, &action, &earlier_bus_action);
  });
  for (; slot_ < guarded_regions.size(); ++slot_) {
    std::byte* unused = nullptr;
    if (!guarded_regions[slot_].start.compare_exchange_strong(unused, region.data())) continue;
    guarded_regions[slot_].tripped = false;
    guarded_regions[slot_].size = region.size();
    return;
  }
  throw Error("more than {} conversions at once in one process", guarded_regions.size());
}

MappingGuard::~MappingGuard() {
  guarded_regions[slot_].size = 0;
  guarded_regions[slot_].start = nullptr;
}

bool MappingGuard::tripped() const { return guarded_regions[slot_].tripped; }

}  // namespace togguf::io
