#include "io/store/remote/read_cache.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <list>
#include <map>

#include "base/shape.h"
#include "io/store/remote/blob.h"
#include "io/store/remote/remote.h"

namespace togguf::io {
namespace {

constexpr uint64_t kCachePage = ReadCache::kPageBytes;
constexpr uint64_t kMostReadAhead = 8 << 20;
constexpr uint64_t kParallelPieceBytes = 4 << 20;
// A reader that has jumped about this often will go on so, as that of an importance matrix does.
constexpr unsigned kJumpsOfARandomReader = 8;
constexpr uint64_t kRandomReadAhead = 256 << 10;
constexpr uint64_t kMostBytesKeptWhole = 96 << 20;

std::atomic<uint64_t> bytes_kept_whole = 0;

// Drops the page that was used longest ago.
class PagePool {
 public:
  static PagePool& all() {
    static auto* const pool = new PagePool;  // a blob may outlive any static
    return *pool;
  }

  bool has(const ReadCache* owner, uint64_t offset) {
    const std::lock_guard lock(mutex_);
    return places_.contains({owner, offset});
  }

  // Copies from `offset` to the end of its page, at most. Returns the count, which is 0 without that page.
  size_t copy(const ReadCache* owner, uint64_t offset, std::span<std::byte> target) {
    const std::lock_guard lock(mutex_);
    const auto found = places_.find({owner, round_down(offset, kCachePage)});
    if (found == places_.end()) return 0;
    pages_.splice(pages_.end(), pages_, found->second);
    const std::span<const std::byte> rest = std::span(found->second->bytes).subspan(offset % kCachePage);
    const size_t count = std::min(rest.size(), target.size());
    std::memcpy(target.data(), rest.data(), count);
    return count;
  }

  void add(const ReadCache* owner, uint64_t offset, std::span<const std::byte> bytes) {
    const std::lock_guard lock(mutex_);
    if (places_.contains({owner, offset})) return;
    if (pages_.size() == ReadCache::kPoolBytes / kCachePage) {
      places_.erase(pages_.front().key);
      pages_.pop_front();
    }
    places_[{owner, offset}] = pages_.insert(pages_.end(), {{owner, offset}, {bytes.begin(), bytes.end()}});
  }

  void forget(const ReadCache* owner) {
    const std::lock_guard lock(mutex_);
    for (auto at = places_.lower_bound({owner, 0}); at != places_.end() && at->first.first == owner;) {
      pages_.erase(at->second);
      at = places_.erase(at);
    }
  }

 private:
  using Key = std::pair<const void*, uint64_t>;
  struct Page {
    Key key;
    std::vector<std::byte> bytes;
  };

  std::mutex mutex_;
  std::list<Page> pages_;
  std::map<Key, std::list<Page>::iterator> places_;
};

void fetch_in_pieces(const Blob& blob, uint64_t offset, std::span<std::byte> bytes) {
  in_parallel(divide_up(bytes.size(), kParallelPieceBytes), [&](size_t piece) {
    const std::span<std::byte> rest = bytes.subspan(piece * kParallelPieceBytes);
    blob.fetch(offset + piece * kParallelPieceBytes, rest.first(std::min<uint64_t>(rest.size(), kParallelPieceBytes)));
  });
}

}  // namespace

ReadCache::~ReadCache() {
  PagePool::all().forget(this);
  bytes_kept_whole -= whole_.size();
}

std::vector<std::byte> ReadCache::load_pages(uint64_t first, uint64_t end) {
  std::vector<std::byte> bytes(std::min(round_up(end, kCachePage), blob_.size()) - first);
  fetch_in_pieces(blob_, first, bytes);
  for (uint64_t at = 0; at < bytes.size(); at += kCachePage) {
    PagePool::all().add(this, first + at, std::span(bytes).subspan(at, std::min(kCachePage, bytes.size() - at)));
  }
  return bytes;
}

// Half as much again as the reader has taken in a row, which bounds what is fetched past a header's end.
uint64_t ReadCache::read_ahead(uint64_t missed, uint64_t needed_end) {
  if (missed < run_end_ || missed > run_end_ + kRandomReadAhead) {
    run_start_ = missed;
    ++jumps_;
  }
  const uint64_t least = jumps_ > kJumpsOfARandomReader ? kRandomReadAhead : 0;
  const uint64_t ahead = std::clamp((missed - run_start_) / 2, least, kMostReadAhead);
  return run_end_ = round_up(std::max(needed_end, missed + ahead), kCachePage);
}

bool ReadCache::keep_whole() {
  if (jumps_ <= kJumpsOfARandomReader || blob_.size() + bytes_kept_whole > kMostBytesKeptWhole) return false;
  std::vector<std::byte> whole(blob_.size());
  fetch_in_pieces(blob_, 0, whole);
  whole_ = std::move(whole);
  bytes_kept_whole += whole_.size();
  PagePool::all().forget(this);
  return true;
}

void ReadCache::read(uint64_t offset, std::span<std::byte> bytes) {
  if (offset > blob_.size() || bytes.size() > blob_.size() - offset) return blob_.fetch(offset, bytes);  // its error
  const std::lock_guard lock(reading_);
  while (!bytes.empty()) {
    const size_t count = PagePool::all().copy(this, offset, bytes);
    if (count == 0) break;
    offset += count;
    bytes = bytes.subspan(count);
  }
  if (bytes.empty()) return;
  if (!whole_.empty() || keep_whole()) {
    std::memcpy(bytes.data(), &whole_[offset], bytes.size());
  } else if (bytes.size() > kMostReadAhead) {
    fetch_in_pieces(blob_, offset, bytes);
  } else {
    const uint64_t first = round_down(offset, kCachePage);
    std::memcpy(bytes.data(), &load_pages(first, read_ahead(first, offset + bytes.size()))[offset - first],
                bytes.size());
  }
}

void ReadCache::prefetch(uint64_t offset, uint64_t size) {
  const uint64_t end = std::min(offset + size, blob_.size());
  uint64_t first = round_down(offset, kCachePage);
  while (first < end && PagePool::all().has(this, first)) first += kCachePage;
  if (first < end) load_pages(first, end);
}

}  // namespace togguf::io
