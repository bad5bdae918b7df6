#include "tensor/decode/run_bundle.h"

#include <algorithm>
#include <memory>

namespace togguf {
namespace {

constexpr uint64_t kCacheLineBytes = 64;
constexpr uint64_t kCodeRows = 2 * simd::kTileRows;

struct BundleScratch {
  simd::Tile tile;
  alignas(kCacheLineBytes) std::byte codes[simd::kTileColumns][kCodeRows] = {};
};

BundleScratch& bundle_scratch() {
  thread_local const auto scratch = std::make_unique<BundleScratch>();
  return *scratch;
}

}  // namespace

void RunBundle::add(uint64_t start, uint64_t length, void* out) {
  const bool joins = length == length_ && start >= start_ && start - start_ < simd::kTileColumns;
  if (!joins || targets_[start - start_]) {
    flush();
    start_ = start;
    length_ = length;
  }
  targets_[start - start_] = static_cast<std::byte*>(out);
  width_ = std::max(width_, start - start_ + 1);
}

void RunBundle::flush() {
  if (keeps_bf16_) {
    transpose_bf16();
  } else if (decoder_.has_byte_columns(stride_)) {
    transpose_codes();
  } else {
    transpose_floats();
  }
  targets_ = {};
  length_ = width_ = 0;
}

void RunBundle::transpose_bf16() {
  simd::Tile& tile = bundle_scratch().tile;
  for (uint64_t done = 0; done < length_; done += simd::kTileRows) {
    const uint64_t rows = std::min<uint64_t>(simd::kTileRows, length_ - done);
    simd::pair_bf16_rows(decoder_.locate(start_ + done * stride_), 2 * stride_, rows, width_, tile);
    simd::transpose(tile, 2 * rows, width_, targets_.data(), 2 * done);
  }
}

void RunBundle::transpose_codes() {
  // Rows may be padded, so a tile cannot run on from the end of one into the next.
  if (start_ % stride_ + width_ > stride_ || length_ < 2) return transpose_floats();
  const auto row_bytes = static_cast<size_t>(decoder_.locate(start_ + stride_) - decoder_.locate(start_));
  auto& [tile, codes] = bundle_scratch();
  std::array<std::byte*, simd::kTileColumns> columns;
  for (size_t i = 0; i < columns.size(); ++i) columns[i] = codes[i];
  for (uint64_t done = 0; done < length_; done += kCodeRows) {
    const uint64_t rows = std::min(kCodeRows, length_ - done);
    const uint64_t corner = start_ + done * stride_;
    simd::join_byte_rows(decoder_.locate(corner), row_bytes, rows, width_, tile);
    simd::transpose(tile, rows, width_, columns.data(), 0);
    for (uint64_t i = 0; i < width_; ++i) {
      if (targets_[i]) decoder_.decode_column(corner + i, rows, codes[i], reinterpret_cast<float*>(targets_[i]) + done);
    }
  }
}

void RunBundle::transpose_floats() {
  simd::Tile& tile = bundle_scratch().tile;
  for (uint64_t done = 0; done < length_; done += simd::kTileRows) {
    const uint64_t rows = std::min<uint64_t>(simd::kTileRows, length_ - done);
    for (uint64_t row = 0; row < rows; ++row) {
      const uint64_t first = start_ + (done + row) * stride_;
      if (done + row + simd::kTileRows < length_) prefetch(first + simd::kTileRows * stride_);
      decoder_.decode(first, width_, tile.rows[row]);
    }
    simd::transpose(tile, rows * sizeof(float), width_, targets_.data(), done * sizeof(float));
  }
}

// Rows of a tile lie pages apart, where the processor does not look ahead by itself.
void RunBundle::prefetch(uint64_t first) const {
  const std::byte* line = decoder_.locate(first);
  const std::byte* last = decoder_.locate(first + width_ - 1);
  for (int lines = 0; lines < 8 && last - line >= static_cast<ptrdiff_t>(kCacheLineBytes); ++lines) {
    __builtin_prefetch(line, 0, 2);
    line += kCacheLineBytes;
  }
  __builtin_prefetch(line, 0, 2);
  __builtin_prefetch(last, 0, 2);
}

}  // namespace togguf
