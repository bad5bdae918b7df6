#include "tools/edit/header_patch.h"

#include <fcntl.h>

#include <algorithm>

#include "base/byte_reader.h"
#include "base/sha256.h"
#include "io/gguf/gguf.h"

namespace togguf::tools {
namespace {

// The magic, the version and the two counts. They are kept apart, or a new last key would rewrite all the others.
constexpr size_t kGgufPreambleBytes = 24;
constexpr size_t kDigestBytes = 64;
constexpr size_t kComparedBytes = 512;

struct HeaderPatch {
  uint64_t header_size = 0;
  uint64_t offset = 0;      // of `changed`
  std::string_view digest;  // of the whole new header: proof that the record is sound and belongs to the file
  std::string_view preamble;
  std::string_view changed;
};

Path edit_record_path(const Path& path) { return path.string() + ".togguf-edit"; }

std::string encode_patch(const HeaderPatch& patch) {
  std::string record(Value(std::vector{patch.header_size, patch.offset}).encoded_items());
  return record.append(patch.digest).append(patch.preamble).append(patch.changed);
}

HeaderPatch decode_patch(std::string_view record, const io::File& file) {
  const Path path = edit_record_path(file.path());
  ByteReader reader(record, path, "the record of the edit");
  const HeaderPatch patch{reader.number<uint64_t>(), reader.number<uint64_t>(), reader.bytes(kDigestBytes),
                          reader.bytes(kGgufPreambleBytes), reader.rest()};
  if (patch.offset <= patch.header_size && patch.header_size <= std::min(file.size(), io::kMaxGgufHeaderBytes)) {
    std::string header = file.read_at(0, patch.header_size);
    header.replace(patch.offset, patch.changed.size(), patch.changed).replace(0, kGgufPreambleBytes, patch.preamble);
    if (sha256(header) == patch.digest) return patch;
  }
  throw reader.damaged("it does not fit " + file.path().string());
}

// Steps 3 to 5, which may be repeated.
void complete_patch(const io::File& file, const HeaderPatch& patch) {
  file.write_at(io::kGgufMagic.size(), patch.preamble.substr(io::kGgufMagic.size()));
  file.write_at(patch.offset, patch.changed);
  file.sync();
  file.write_at(0, io::kGgufMagic);
  file.sync();
  io::remove_file(edit_record_path(file.path()));
}

std::string_view changed_part(std::string_view old, std::string_view header) {
  size_t first = kGgufPreambleBytes;
  size_t end = header.size();
  const auto same = [&](size_t at) { return old.substr(at, kComparedBytes) == header.substr(at, kComparedBytes); };
  while (first < end && same(first)) first = std::min(end, first + kComparedBytes);
  while (end - first >= kComparedBytes && same(end - kComparedBytes)) end -= kComparedBytes;
  return header.substr(first, end - first);
}

}  // namespace

uint64_t overwrite_header(const Path& path, std::string_view header) {
  const io::File file(path, O_RDWR);
  const std::string_view changed = changed_part(file.read_at(0, header.size()), header);
  const std::string digest = sha256(header);
  const HeaderPatch patch{header.size(), static_cast<uint64_t>(changed.data() - header.data()), digest,
                          header.substr(0, kGgufPreambleBytes), changed};
  io::replace_file(edit_record_path(path), encode_patch(patch));
  try {
    file.write_at(0, io::kEditingMagic);
    file.sync();
    complete_patch(file, patch);
  } catch (const Error& error) {
    throw error.followed_by("; nothing is lost, and `togguf edit` on this file finishes the edit");
  }
  return kGgufPreambleBytes + changed.size();
}

bool is_being_edited(const Path& path) {
  return io::is_gguf(path) && io::File::open_to_read(path).read_at(0, io::kEditingMagic.size()) == io::kEditingMagic;
}

bool finish_interrupted_edit(const Path& path) {
  const Path record_path = edit_record_path(path);
  if (!is_being_edited(path)) {
    // Such an edit had not begun, or had ended.
    io::remove_file(record_path);
    io::remove_file(io::replacement_path(record_path));
    return false;
  }
  if (!std::filesystem::exists(record_path)) {
    throw InputError(path, "an edit was interrupted; put its record back beside the file, as {}", record_path.string());
  }
  const io::File file(path, O_RDWR);
  const std::string record = io::read_file(record_path, 2 * io::kMaxGgufHeaderBytes);
  complete_patch(file, decode_patch(record, file));
  return true;
}

}  // namespace togguf::tools
