#include "pipeline/stream/buffer_layout.h"

#include <algorithm>
#include <numeric>

#include "base/shape.h"
#include "io/transfer/transfer_queue.h"

namespace togguf::pipeline {

uint64_t BufferLayout::Extent::aligned_offset() const { return round_down(range.offset, io::block_size()); }

uint64_t BufferLayout::Extent::aligned_size() const {
  return round_up(range.end(), io::block_size()) - aligned_offset();
}

BufferLayout::BufferLayout(std::span<const io::ByteRange> ranges) : places_(ranges.size()) {
  std::vector<size_t> order(ranges.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) { return std::tie(ranges[index].file, ranges[index].offset); });
  for (const size_t index : order) {
    const io::ByteRange& range = ranges[index];
    if (range.size == 0) continue;
    if (extents_.empty() || extents_.back().range.file != range.file || extents_.back().range.end() < range.offset) {
      extents_.push_back({range, buffer_bytes(), index});
    }
    Extent& extent = extents_.back();
    extent.range.size = std::max(extent.range.end(), range.end()) - extent.range.offset;
    places_[index] = extent.place + range.offset - extent.aligned_offset();
  }
}

uint64_t BufferLayout::buffer_bytes() const {
  return extents_.empty() ? 0 : extents_.back().place + extents_.back().aligned_size();
}

uint64_t BufferLayout::file_bytes() const {
  uint64_t bytes = 0;
  for (const Extent& extent : extents_) bytes += extent.range.size;
  return bytes;
}

std::vector<std::byte*> BufferLayout::pointers(std::byte* buffer) const {
  std::vector<std::byte*> pointers;
  pointers.reserve(places_.size());
  for (const uint64_t place : places_) pointers.push_back(buffer + place);
  return pointers;
}

}  // namespace togguf::pipeline
