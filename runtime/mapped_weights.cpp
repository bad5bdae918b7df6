#include "runtime/mapped_weights.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <new>

namespace togguf::runtime {
namespace {

struct ModelMapping {
  char* file_start;
  char* begin;  // libllama unmaps what it does not need at either end
  char* end;
  int descriptor;
};

// Plain data, because a library may map memory before any constructor has run.
constexpr size_t kMostSplits = 4096;
ModelMapping mappings[kMostSplits];
size_t mapping_count = 0;
bool is_loading = false;
std::mutex mappings_mutex;

void* map_by_system_call(void* address, size_t size, int protection, int flags, int descriptor, off_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<void*>(syscall(SYS_mmap, address, size, protection, flags, descriptor, offset));
}

void* map_noting_model(void* address, size_t size, int protection, int flags, int descriptor, off_t offset) {
  const std::lock_guard lock(mappings_mutex);
  struct stat status = {};
  const bool is_model = is_loading && mapping_count < kMostSplits && protection == PROT_READ && offset == 0 &&
                        (flags & MAP_SHARED) != 0 && fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
                        static_cast<size_t>(status.st_size) == size;
  if (!is_model) return map_by_system_call(address, size, protection, flags, descriptor, offset);
  const int kept = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  if (kept < 0) return MAP_FAILED;
  auto* start = static_cast<char*>(map_by_system_call(address, size, protection, MAP_SHARED, descriptor, 0));
  if (start != MAP_FAILED) mappings[mapping_count++] = {start, start, start + size, kept};
  return start;
}

int unmap_noting_model(void* address, size_t size) {
  const std::lock_guard lock(mappings_mutex);
  char* const begin = static_cast<char*>(address);
  for (ModelMapping* mapping = mappings; mapping != mappings + mapping_count; ++mapping) {
    if (begin >= mapping->end || begin + size <= mapping->begin) continue;
    if (begin > mapping->begin) {
      mapping->end = begin;
    } else {
      mapping->begin = std::min(begin + size, mapping->end);
    }
  }
  return static_cast<int>(syscall(SYS_munmap, address, size));
}

}  // namespace

LoadingModel::LoadingModel() {
  const std::lock_guard lock(mappings_mutex);
  is_loading = true;
}

LoadingModel::~LoadingModel() {
  const std::lock_guard lock(mappings_mutex);
  is_loading = false;
}

bool is_mapped_weight(const void* address) {
  const std::lock_guard lock(mappings_mutex);
  return std::any_of(mappings, mappings + mapping_count,
                     [&](const ModelMapping& mapping) { return mapping.begin <= address && address < mapping.end; });
}

// Mapping them anew also frees the page tables, which MADV_DONTNEED leaves: 2 GB of them for each TB of model.
void release_mapped_weights() {
  const std::lock_guard lock(mappings_mutex);
  for (const ModelMapping* mapping = mappings; mapping != mappings + mapping_count; ++mapping) {
    if (mapping->begin == mapping->end) continue;
    if (map_by_system_call(mapping->begin, mapping->end - mapping->begin, PROT_READ, MAP_SHARED | MAP_FIXED,
                           mapping->descriptor, mapping->begin - mapping->file_start) == MAP_FAILED) {
      throw std::bad_alloc();
    }
  }
}

WeightPager::WeightPager(size_t slice_bytes, size_t read_ahead_bytes)
    : slice_bytes_(slice_bytes), read_ahead_bytes_(read_ahead_bytes) {}

WeightPager::~WeightPager() {
  {
    const std::lock_guard lock(mutex_);
    ending_ = true;
  }
  moved_.notify_one();
  if (reader_.joinable()) reader_.join();
}

void WeightPager::expect(const std::string& name, const void* start, size_t bytes) {
  route_.push_back({name, is_mapped_weight(start) ? static_cast<const char*>(start) : nullptr, bytes, pass_bytes_});
  pass_bytes_ += bytes;
}

void WeightPager::start() {
  if (pass_bytes_ > 0 && !reader_.joinable()) reader_ = std::thread([this] { read_ahead(); });
}

void WeightPager::used(const std::string& name, size_t end, size_t bytes) {
  // A batch's first product follows the embedding, of which more may be mapped than its rows.
  held_bytes_ += bytes;
  if (held_bytes_ >= slice_bytes_ / 2 || (!route_.empty() && name == route_.front().name)) {
    release_mapped_weights();
    held_bytes_ = 0;
  }
  for (size_t step = 0; step < route_.size(); ++step) {
    const size_t stop = (stop_ + step) % route_.size();
    if (route_[stop].name != name) continue;
    passes_ += stop < stop_ ? 1 : 0;
    stop_ = stop;
    const std::lock_guard lock(mutex_);
    position_ = passes_ * pass_bytes_ + route_[stop].position + end;
    moved_.notify_one();
    return;
  }
}

double WeightPager::share_done() const {
  return static_cast<double>(position_ - passes_ * pass_bytes_) /
         static_cast<double>(std::max<uint64_t>(pass_bytes_, 1));
}

void WeightPager::read_ahead() {
  // The kernel cuts a longer request down to the device's read-ahead, which is this much by default.
  constexpr size_t kRequestBytes = 128 << 10;
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  for (uint64_t pass_start = 0;; pass_start += pass_bytes_) {
    for (const Stop& stop : route_) {
      for (size_t offset = 0; offset < stop.bytes; offset += kRequestBytes) {
        const uint64_t position = pass_start + stop.position + offset;
        std::unique_lock lock(mutex_);
        moved_.wait(lock, [&] { return ending_ || position < position_ + read_ahead_bytes_; });
        if (ending_) return;
        if (stop.start == nullptr || position + kRequestBytes < position_) continue;
        lock.unlock();
        const char* first = stop.start + offset;
        madvise(const_cast<char*>(first - reinterpret_cast<uintptr_t>(first) % page), kRequestBytes, MADV_WILLNEED);
      }
    }
  }
}

}  // namespace togguf::runtime

// libllama maps a model with MAP_POPULATE, which reads and holds all of it, and has no option against that. A program's
// own functions come before the C library's for every library that it loads.
extern "C" {

void* mmap(void* addr, size_t len, int prot, int flags, int fd, off_t offset) noexcept {
  return togguf::runtime::map_noting_model(addr, len, prot, flags, fd, offset);
}

void* mmap64(void* addr, size_t len, int prot, int flags, int fd, off64_t offset) noexcept {
  return togguf::runtime::map_noting_model(addr, len, prot, flags, fd, offset);
}

int munmap(void* addr, size_t len) noexcept { return togguf::runtime::unmap_noting_model(addr, len); }
}
