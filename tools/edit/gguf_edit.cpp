#include "tools/edit/gguf_edit.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "io/gguf/gguf.h"
#include "io/os/lock.h"
#include "io/os/new_file.h"
#include "tools/edit/header_patch.h"

namespace togguf::tools {
namespace {

// The padding key's name, type and length.
constexpr uint64_t kPaddingOverhead = 8 + io::kPaddingKey.size() + 4 + 8;

Path file_behind(const Path& path) {
  io::File::open_to_read(path);  // for its errors
  return std::filesystem::is_symlink(path) ? std::filesystem::canonical(path) : path;
}

// The first of a set of splits. The others need not be here.
Path file_with_metadata(const Path& path) {
  constexpr std::string_view kFirst = "-00001-of-";
  const std::string name = path;
  const size_t at = name.size() - std::min(name.size(), std::string_view("-00002-of-00003.gguf").size());
  const bool named_as_later = name.find("-of-", at) == at + 6 && name.compare(at, kFirst.size(), kFirst) != 0;
  if (!named_as_later || is_being_edited(path) || io::read_gguf(path).metadata.number("split.no").value_or(0) == 0)
    return path;
  return std::string(name).replace(at, kFirst.size(), kFirst);
}

// In a Hugging Face cache or an Ollama store, a file's name is the hash of its bytes.
bool is_stored_by_hash(const Path& path) {
  const Path real = std::filesystem::canonical(path);
  const std::string name = real.filename();
  const size_t digits = name.size() - (name.find_last_not_of("0123456789abcdef") + 1);
  const Path folder = real.parent_path();
  return digits >= 40 && (folder.filename() == "blobs" || folder.parent_path().filename() == "blobs");
}

// A header of exactly `size` bytes, if `fields` leave room for that.
std::optional<std::string> header_of_size(std::string fields, io::GgufFile& gguf, uint64_t size) {
  if (fields.size() + kPaddingOverhead <= size) {
    gguf.metadata.set(io::kPaddingKey, std::string(size - fields.size() - kPaddingOverhead, ' '));
    fields = std::string();
    return io::encode_gguf_fields(gguf.metadata, gguf.tensors);
  }
  if (round_up(fields.size(), io::alignment_of(gguf.metadata)) != size) return std::nullopt;
  fields.resize(size);
  return fields;
}

void keep_permissions(const io::File& from, const io::File& to) {
  struct stat status = {};
  if (fstat(from.descriptor(), &status) != 0) throw SystemError(from.path(), "examine");
  // Only root may give a file away, and some file systems have no modes; the copy is good without either.
  std::ignore = fchown(to.descriptor(), status.st_uid, status.st_gid);
  std::ignore = fchmod(to.descriptor(), status.st_mode & 0777);
}

EditResult rewrite_gguf(io::GgufFile& gguf, const Path& target) {
  constexpr uint64_t kSpareBytes = 64 << 10;
  constexpr uint64_t kPageBytes = 4096;
  std::string fields = io::encode_gguf_fields(gguf.metadata, gguf.tensors);
  const uint64_t used = fields.size() + kPaddingOverhead;
  // Moving the tensors by whole pages lets Btrfs and XFS share their blocks.
  const uint64_t unit = std::max(kPageBytes, io::alignment_of(gguf.metadata));
  const uint64_t size = round_up(used + kSpareBytes, unit) + gguf.data_offset % unit;
  if (size > io::kMaxGgufHeaderBytes)
    throw InputError(gguf.file->path, "its header would pass the limit of {} bytes", io::kMaxGgufHeaderBytes);

  const io::File source = io::File::open_to_read(gguf.file->path);
  const uint64_t data_bytes = gguf.file->size - std::min(gguf.file->size, gguf.data_offset);
  io::NewFile copy(target);
  if (target == source.path()) keep_permissions(source, copy.file());
  io::copy_bytes(source, gguf.data_offset, data_bytes, copy.file(), size);
  gguf.file->require_unchanged();
  copy.finish(*header_of_size(std::move(fields), gguf, size));
  return {target, EditResult::Way::rewritten, size + data_bytes, size - used};
}

}  // namespace

EditResult edit_gguf(const Path& path, const io::MetadataEdits& edits, const std::optional<Path>& output,
                     Notices& notices) {
  const Path named = file_with_metadata(path);
  const Path file = file_behind(named);
  const Path target = output.value_or(file);
  // Renaming over a symbolic link leaves the blob alone.
  if (std::filesystem::is_regular_file(std::filesystem::symlink_status(target)) && is_stored_by_hash(target)) {
    throw InputError(output.value_or(named),
                     "is a blob of a Hugging Face cache or an Ollama store, which must match its hash; write an "
                     "edited copy with -o FILE");
  }
  const io::Lock lock(target);
  if (!output && finish_interrupted_edit(file))
    notices.push_back({"edit-finished", fmt::format("{}: finished an interrupted edit", file.string())});

  io::GgufFile gguf = io::read_gguf(file);
  const Metadata before = gguf.metadata;
  io::apply_edits(edits, gguf.metadata, notices);
  if (output) return rewrite_gguf(gguf, target);

  std::string fields = io::encode_gguf_fields(gguf.metadata, gguf.tensors);
  const uint64_t spare = gguf.data_offset - std::min(gguf.data_offset, fields.size() + kPaddingOverhead);
  if (gguf.metadata.entries() == before.entries()) return {file, EditResult::Way::unchanged, 0, spare};
  if (access(file.c_str(), W_OK) != 0) throw SystemError(file, "write");
  if (std::filesystem::hard_link_count(file) > 1) {
    notices.push_back(
        {"other-hard-links", fmt::format("{}: has other hard links, which keep the old metadata", file.string())});
  } else if (gguf.data_offset <= std::min(gguf.file->size, io::kMaxGgufHeaderBytes)) {
    if (const auto header = header_of_size(std::move(fields), gguf, gguf.data_offset)) {
      return {file, EditResult::Way::in_place, overwrite_header(file, *header), spare};
    }
  }
  return rewrite_gguf(gguf, target);
}

}  // namespace togguf::tools
