#include "io/os/arena.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/error.h"
#include "base/shape.h"
#include "io/transfer/transfer_queue.h"

namespace togguf::io {

Arena::Arena(uint64_t size) {
  size = round_up(std::max<uint64_t>(size, 1), block_size());
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED)
    throw Error(ErrorKind::system, {"out-of-memory"}, fmt::format("cannot get {} MiB of memory", size >> 20));
  // Huge pages make direct I/O cheaper: fewer pages to pin and fewer segments in a request.
  madvise(start, size, MADV_HUGEPAGE);
  memory_ = {static_cast<std::byte*>(start), size};
  free_[memory_.data()] = size;
}

Arena::~Arena() { munmap(memory_.data(), memory_.size()); }

bool Arena::has_room(uint64_t size) const {
  return size == 0 || std::ranges::any_of(free_, [size](const auto& gap) { return gap.second >= size; });
}

std::span<std::byte> Arena::take(uint64_t size) {
  if (size == 0) return {};
  const auto [start, room] = *std::ranges::find_if(free_, [size](const auto& gap) { return gap.second >= size; });
  free_.erase(start);
  if (room > size) free_[start + size] = room - size;
  return {start, size};
}

void Arena::give_back(std::span<std::byte> taken) {
  if (taken.empty()) return;
  auto gap = free_.emplace(taken.data(), taken.size()).first;
  const auto absorb_next = [this](auto first) {
    const auto next = std::next(first);
    if (next == free_.end() || first->first + first->second != next->first) return;
    first->second += next->second;
    free_.erase(next);
  };
  absorb_next(gap);
  if (gap != free_.begin()) absorb_next(std::prev(gap));
}

}  // namespace togguf::io
