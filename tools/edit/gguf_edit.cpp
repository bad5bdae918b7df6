#include "tools/edit/gguf_edit.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "convert/session.h"
#include "io/gguf/gguf.h"
#include "io/gguf/metadata_edits.h"
#include "io/gguf/split_name.h"
#include "io/os/lock.h"
#include "io/os/new_file.h"
#include "io/store/output_guard.h"
#include "pipeline/plan/splits.h"
#include "tools/edit/header_patch.h"
#include "tools/edit/listed_checksums.h"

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
  const std::optional<io::SplitName> name = io::parse_split_name(path);
  if (!name || name->index == 0 || is_being_edited(path)) return path;
  return io::read_gguf(path).metadata.number("split.no").value_or(0) == 0 ? path
                                                                          : io::split_path(name->whole, 0, name->count);
}

// In a Hugging Face cache or an Ollama store, a file's name is the hash of its bytes.
bool is_stored_by_hash(const Path& path) {
  const Path real = std::filesystem::canonical(path);
  const std::string name = real.filename();
  const size_t digits = name.size() - (name.find_last_not_of("0123456789abcdef") + 1);
  const Path folder = real.parent_path();
  return digits >= 40 && (folder.filename() == "blobs" || folder.parent_path().filename() == "blobs");
}

uint64_t spare_header_bytes(const io::GgufFile& gguf) {
  const uint64_t used = io::encode_gguf_fields(gguf.metadata, gguf.tensors).size() + kPaddingOverhead;
  return gguf.data_offset - std::min(gguf.data_offset, used);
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

EditReport rewrite_gguf(io::GgufFile& gguf, const Path& target) {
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
  return {.file = target,
          .way = EditReport::Way::rewritten,
          .spare_bytes = size - used,
          .totals = {.bytes_written = size + data_bytes}};
}

// Of a set of splits, a copy holds only the first.
void check_copy_of_split(const io::GgufFile& gguf, const Path& output, Notices& notices) {
  const auto count =
      static_cast<uint32_t>(std::clamp<double>(gguf.metadata.number("split.count").value_or(0), 0, UINT16_MAX));
  if (count <= 1) return;
  const std::optional<io::SplitName> name = io::parse_split_name(output);
  if (name && name->index > 0) {
    throw InputError(output,
                     "is the name of a later split, but the edited copy is of the first, which has the metadata");
  }
  if (name && name->count == count && std::filesystem::exists(io::split_path(name->whole, 1, count))) {
    const io::GgufFile next = io::read_gguf(io::split_path(name->whole, 1, count));
    if (next.metadata.text(pipeline::kPlanIdKey) == gguf.metadata.text(pipeline::kPlanIdKey)) return;
    throw InputError(output, "would head the splits of another model; choose another name");
  }
  notices.push_back({"lone-split", fmt::format("{}: is only the first of {} splits; it loads under a name that ends in "
                                               "{}, with the others beside it under the same stem",
                                               output.string(), count, io::split_path("", 0, count).string())});
}

EditReport edit_in_place(io::GgufFile& gguf, Notices& notices) {
  const Path file = gguf.file->path;
  if (access(file.c_str(), W_OK) != 0) throw SystemError(file, "write");
  if (std::filesystem::hard_link_count(file) > 1) {
    notices.push_back(
        {"other-hard-links", fmt::format("{}: has other hard links, which keep the old metadata", file.string())});
  } else if (gguf.data_offset <= std::min(gguf.file->size, io::kMaxGgufHeaderBytes)) {
    const uint64_t spare = spare_header_bytes(gguf);
    if (const auto header =
            header_of_size(io::encode_gguf_fields(gguf.metadata, gguf.tensors), gguf, gguf.data_offset)) {
      return {.file = file,
              .way = EditReport::Way::in_place,
              .spare_bytes = spare,
              .totals = {.bytes_written = overwrite_header(file, *header)}};
    }
  }
  return rewrite_gguf(gguf, file);
}

}  // namespace

EditReport edit_gguf(const EditOptions& options, const Observer& observer) {
  const convert::Session session(observer);
  const std::optional<Path>& output = options.output;
  if (!output && io::is_remote(options.file)) {
    throw InputError(Code{"edit-of-blob"}, options.file, "is remote, and cannot be edited in place");
  }
  const Path named = file_with_metadata(options.file);
  const Path file = file_behind(named);
  const Path target = output.value_or(file);
  // Renaming over a symbolic link leaves the blob alone.
  if (std::filesystem::is_regular_file(std::filesystem::symlink_status(target)) && is_stored_by_hash(target)) {
    throw InputError(Code{"edit-of-blob"}, output.value_or(named),
                     "is a blob of a Hugging Face cache or an Ollama store, which must match its hash");
  }
  const io::InputLog inputs;
  const MetadataEdits edits = io::with_template_read(options.edits);
  io::OutputGuard(inputs).require_unread(target);
  // The copy may replace the file itself, but no file that it only reads.
  io::InputLog::note(file);
  io::OutputGuard(inputs).require_safe_beside(target);

  const io::Lock lock(target);
  Notices notices;
  if (!output && finish_interrupted_edit(file)) {
    notices.push_back({"edit-finished", fmt::format("{}: finished an interrupted edit", file.string())});
  }
  io::GgufFile gguf = io::read_gguf(file);
  if (output) check_copy_of_split(gguf, *output, notices);
  const Metadata before = gguf.metadata;
  io::apply_edits(edits, gguf.metadata, notices);

  EditReport report = {.file = file};
  if (output || gguf.metadata.entries() != before.entries()) {
    const ListedChecksums checksums(output.value_or(named));
    report = output ? rewrite_gguf(gguf, target) : edit_in_place(gguf, notices);
    checksums.renew(notices);
  } else {
    report.spare_bytes = spare_header_bytes(gguf);
  }
  session.announce(notices, report.notices);
  report.totals.seconds = session.seconds();
  return report;
}

}  // namespace togguf::tools
