#include "pipeline/output/partial_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "io/os/mapping.h"
#include "io/transfer/transfer_queue.h"
#include "pipeline/output/earlier_work.h"

namespace togguf::pipeline {
namespace {

using io::block_size;

std::string header_without_magic(const PlannedFile& planned) {
  return std::string(planned.header).replace(0, io::kGgufMagic.size(), io::kGgufMagic.size(), '\0');
}

}  // namespace

PartialFile::PartialFile(const Plan& plan, size_t file, Journal earlier)
    : plan_(plan),
      index_(file),
      planned_(plan.files[file]),
      names_(planned_.path),
      earlier_(std::move(earlier)),
      saved_(earlier_.written),
      written_(earlier_.written),
      digest_(earlier_.digest) {}

bool PartialFile::lacks(uint64_t first, uint64_t end) const {
  return !earlier_.written.covers(round_down(first, block_size()), round_up(end, block_size()));
}

uint64_t PartialFile::resumed_bytes() const { return earlier_.written.count_in(planned_.header.size(), planned_.size); }

uint64_t PartialFile::unallocated_bytes() const {
  struct stat status = {};
  const uint64_t allocated = stat(names_.partial.c_str(), &status) == 0 ? status.st_blocks * 512 : 0;
  return planned_.size - std::min(planned_.size, allocated);
}

void PartialFile::open() {
  if (earlier_.written.empty()) {
    create();
  } else if (find_work(plan_, index_, Receipt::dropped).journal != earlier_) {
    throw changed_meanwhile(planned_.path);
  }
  file_ = io::File::open_direct(names_.partial, O_WRONLY | O_NOFOLLOW);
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
  if (std::filesystem::exists(names_.journal)) {
    io::remove_file(names_.journal);
    io::sync_folder(io::folder_of(names_.journal));
  }
  io::remove_file(names_.partial);
  const io::File file(names_.partial, O_WRONLY | O_CREAT | O_EXCL);
  // In memory, preallocating would clear every page on this one thread, before any work could start.
  const uint64_t size = round_up(planned_.size, block_size());
  io::is_in_memory(file) ? file.resize(size) : file.preallocate(size);
  file.write_at(0, header_without_magic(planned_));
  const std::lock_guard lock(mutex_);
  written_bytes_ += planned_.header.size();
}

bool PartialFile::share_block(uint64_t start, uint64_t first, uint64_t end, std::byte* block) {
  if (first == end || earlier_.written.covers(start, start + block_size())) return false;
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

void PartialFile::note_task(uint64_t first, uint64_t end, uint64_t digest) {
  if (earlier_.written.touches(first, end)) return;  // the earlier journal's sum has it
  const std::lock_guard lock(mutex_);
  noted_tasks_[end] = {.first = first, .digest = digest};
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
    for (auto task = noted_tasks_.upper_bound(write.offset); task != noted_tasks_.end() && task->second.first < end;
         task = noted_tasks_.erase(task)) {
      digest_ += task->second.digest;
    }
    written_bytes_ += std::min(end, planned_.size) - std::max<uint64_t>(write.offset, planned_.header.size());
  }
}

uint64_t PartialFile::written_bytes() const {
  const std::lock_guard lock(mutex_);
  return written_bytes_;
}

// The kernel reports a lost write once, so a second flush would succeed and vouch for it.
void PartialFile::flush() {
  if (flush_failed_) throw SystemError(names_.partial, "flush to disk", EIO);
  flushed_bytes_ = written_bytes();
  flush_failed_ = true;
  file_.sync();
  flush_failed_ = false;
}

bool PartialFile::flush_if_behind(uint64_t bytes) {
  if (written_bytes() - flushed_bytes_ < bytes) return false;
  flush();
  return true;
}

Journal PartialFile::journal() const {
  if (!blank_journal_) blank_journal_ = blank_journal(plan_, index_);
  Journal journal = *blank_journal_;
  const std::lock_guard lock(mutex_);
  journal.written = written_;
  journal.digest = digest_;
  return journal;
}

bool PartialFile::save() {
  Journal snapshot = journal();
  if (snapshot.written == saved_) return false;
  flush();
  io::replace_file(names_.journal, encode_journal(snapshot));
  saved_ = std::move(snapshot.written);
  return true;
}

void PartialFile::seal() {
  if (!written_.covers(planned_.header.size(), planned_.size)) {
    throw InputError(planned_.path, "a part of it was never written; this is a bug in togguf");
  }
  file_.resize(planned_.size);
  flush();
  file_ = io::File(names_.partial, O_WRONLY | O_NOFOLLOW);
  file_.write_at(0, io::kGgufMagic);
  flush();
  file_ = {};
}

}  // namespace togguf::pipeline
