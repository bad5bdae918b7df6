#include "pipeline/stream/source_reader.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

namespace togguf::pipeline {

SourceReader::SourceReader(std::span<std::byte> region, bool mapped)
    : most_open_(std::clamp<int64_t>(sysconf(_SC_OPEN_MAX) / 4, 4, 1024)) {
  if (mapped) guard_.emplace(region);
}

std::optional<SourceReader::OpenFiles> SourceReader::open(const BufferLayout& reads, bool insists) {
  if (guard_) io::MappingGuard::renew();
  OpenFiles files;
  for (const BufferLayout::Extent& extent : reads.extents()) {
    const io::SourceFile& source = *extent.range.file;
    if (!open_.contains(&source)) {
      if (open_.size() >= most_open_)
        std::erase_if(open_, [](const auto& entry) { return entry.second.use_count() == 1; });
      if (open_.size() >= most_open_ && !insists) return std::nullopt;
      open_[&source] = std::make_shared<const io::File>(guard_ ? io::File::open_to_read(source.path)
                                                               : io::File::open_direct(source.path, O_RDONLY));
      source.require_unchanged();
    }
    files.push_back(open_[&source]);
  }
  return files;
}

std::vector<io::Transfer> SourceReader::transfers(const BufferLayout& reads, const OpenFiles& files,
                                                  std::span<std::byte> place) const {
  std::vector<io::Transfer> transfers;
  for (size_t i = 0; i < files.size(); ++i) {
    const BufferLayout::Extent& extent = reads.extents()[i];
    const std::span<std::byte> target = place.subspan(extent.place, extent.aligned_size());
    if (guard_) io::map_at(target, *files[i], extent.aligned_offset());
    transfers.push_back({.kind = guard_ ? io::Transfer::Kind::populate : io::Transfer::Kind::read,
                         .file = files[i].get(),
                         .offset = extent.aligned_offset(),
                         .data = target.data(),
                         .size = target.size(),
                         .slack = extent.aligned_offset() + target.size() - extent.range.end()});
  }
  return transfers;
}

void SourceReader::require_intact(const BufferLayout& reads) const {
  if (!guard_ || !guard_->tripped() || reads.extents().empty()) return;
  for (const BufferLayout::Extent& extent : reads.extents()) extent.range.file->require_unchanged();
  throw InputError(io::folder_of(reads.extents()[0].range.file->path),
                   "a mapped file here could no longer be read; it was cut short, or the disk is failing");
}

void SourceReader::drop(std::span<std::byte> place) const noexcept {
  if (guard_) io::unmap_at(place);
}

}  // namespace togguf::pipeline
