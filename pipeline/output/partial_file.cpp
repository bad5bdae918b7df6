#include "pipeline/output/partial_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "io/transfer/transfer_queue.h"

namespace togguf::pipeline {
namespace {

using io::block_size;

constexpr uint64_t kMaxJournalBytes = 16 << 20;

std::string header_without_magic(const PlannedFile& planned) {
  return std::string(planned.header).replace(0, io::kGgufMagic.size(), io::kGgufMagic.size(), '\0');
}

}  // namespace

PartialFile::PartialFile(const PlannedFile& planned, std::string fingerprint)
    : planned_(planned),
      fingerprint_(std::move(fingerprint)),
      partial_path_(planned.path.string() + ".partial"),
      journal_path_(planned.path.string() + ".journal"),
      resumed_(read_journal()),
      saved_(resumed_),
      written_(resumed_) {}

ByteSet PartialFile::read_journal() const {
  if (!std::filesystem::exists(journal_path_) || !std::filesystem::exists(partial_path_)) return {};
  if (std::filesystem::file_size(journal_path_) > kMaxJournalBytes) return {};
  const io::File partial = io::File::open_to_read(partial_path_);
  const size_t magic = io::kGgufMagic.size();
  const bool is_ours = partial.size() >= planned_.size &&
                       partial.read_at(magic, planned_.header.size() - magic) == planned_.header.substr(magic);
  return is_ours ? decode_journal(fingerprint_, io::read_file(journal_path_, kMaxJournalBytes)) : ByteSet();
}

bool PartialFile::lacks(uint64_t first, uint64_t end) const {
  return !resumed_.covers(round_down(first, block_size()), round_up(end, block_size()));
}

uint64_t PartialFile::resumed_bytes() const { return resumed_.count_in(planned_.header.size(), planned_.size); }

uint64_t PartialFile::unallocated_bytes() const {
  struct stat status = {};
  const uint64_t allocated = stat(partial_path_.c_str(), &status) == 0 ? status.st_blocks * 512 : 0;
  return planned_.size - std::min(planned_.size, allocated);
}

void PartialFile::open() {
  if (resumed_.empty()) {
    create();
  } else if (read_journal() != resumed_) {
    throw InputError(planned_.path, "another togguf has worked on this file meanwhile; run again");
  }
  file_ = io::File::open_direct(partial_path_, O_WRONLY | O_NOFOLLOW);
  if (planned_.size == planned_.header.size()) return;

  // The header and the end of the file are neighbours that have come already.
  std::vector<std::byte> block(block_size());
  const uint64_t header_end = planned_.header.size();
  const uint64_t first_block = round_down(header_end, block_size());
  std::memcpy(block.data(), header_without_magic(planned_).data() + first_block, header_end - first_block);
  share_block(first_block, first_block, header_end, block.data());
  std::ranges::fill(block, std::byte{});
  share_block(round_down(planned_.size, block_size()), planned_.size, round_up(planned_.size, block_size()),
              block.data());
}

void PartialFile::create() {
  // An older journal must be gone for good before the blocks that it vouches for are.
  if (std::filesystem::exists(journal_path_)) {
    io::remove_file(journal_path_);
    io::sync_folder(io::folder_of(journal_path_));
  }
  io::remove_file(partial_path_);
  const io::File file(partial_path_, O_WRONLY | O_CREAT | O_EXCL);
  file.preallocate(round_up(planned_.size, block_size()));
  file.write_at(0, header_without_magic(planned_));
  const std::lock_guard lock(mutex_);
  written_bytes_ += planned_.header.size();
}

bool PartialFile::share_block(uint64_t start, uint64_t first, uint64_t end, std::byte* block) {
  if (first == end || resumed_.covers(start, start + block_size())) return false;
  const std::lock_guard lock(mutex_);
  SharedBlock& shared = shared_blocks_[start];
  shared.bytes.resize(block_size());
  std::memcpy(&shared.bytes[first - start], block + (first - start), end - first);
  shared.filled += end - first;
  if (shared.filled < block_size()) return false;
  std::ranges::copy(shared.bytes, block);
  shared_blocks_.erase(start);
  return true;
}

std::optional<Write> PartialFile::stage(uint64_t first, uint64_t end, std::span<std::byte> blocks) {
  const uint64_t origin = round_down(first, block_size());
  const auto is_ready = [&](uint64_t start) {
    const uint64_t from = std::max(first, start);
    const uint64_t to = std::min(end, start + block_size());
    return to - from == block_size() || share_block(start, from, to, &blocks[start - origin]);
  };
  const uint64_t last = round_down(end - 1, block_size());
  const uint64_t from = is_ready(origin) ? origin : origin + block_size();
  const uint64_t to = last == origin || is_ready(last) ? last + block_size() : last;
  if (from >= to) return std::nullopt;
  return Write{&file_, from, blocks.subspan(from - origin, to - from)};
}

void PartialFile::record(std::span<const Write> writes) {
  const std::lock_guard lock(mutex_);
  for (const Write& write : writes) {
    if (write.file != &file_) continue;
    const uint64_t end = write.offset + write.bytes.size();
    written_.add(write.offset, end);
    written_bytes_ += std::min(end, planned_.size) - std::max<uint64_t>(write.offset, planned_.header.size());
  }
}

uint64_t PartialFile::written_bytes() const {
  const std::lock_guard lock(mutex_);
  return written_bytes_;
}

// The kernel reports a lost write once, so a second flush would succeed and vouch for it.
void PartialFile::flush() {
  if (flush_failed_) throw SystemError(partial_path_, "flush to disk", EIO);
  flushed_bytes_ = written_bytes();
  flush_failed_ = true;
  file_.sync();
  flush_failed_ = false;
}

void PartialFile::flush_if_behind(uint64_t bytes) {
  if (written_bytes() - flushed_bytes_ >= bytes) flush();
}

void PartialFile::save() {
  std::unique_lock lock(mutex_);
  ByteSet snapshot = written_;
  lock.unlock();
  if (snapshot == saved_) return;
  flush();
  io::replace_file(journal_path_, encode_journal(fingerprint_, snapshot));
  saved_ = std::move(snapshot);
}

void PartialFile::finish() {
  if (!written_.covers(planned_.header.size(), planned_.size)) {
    throw InputError(planned_.path, "a part of it was never written; this is a bug in togguf");
  }
  file_.resize(planned_.size);
  flush();
  file_ = io::File(partial_path_, O_WRONLY | O_NOFOLLOW);
  file_.write_at(0, io::kGgufMagic);
  flush();
  file_ = {};
  io::rename_durably(partial_path_, planned_.path);
  io::remove_file(journal_path_);
  io::remove_file(io::replacement_path(journal_path_));
}

void PartialFile::discard() noexcept {
  std::error_code ignored;
  for (const Path& path : {journal_path_, io::replacement_path(journal_path_), partial_path_}) {
    std::filesystem::remove(path, ignored);
  }
}

}  // namespace togguf::pipeline
