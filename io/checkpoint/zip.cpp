#include "io/checkpoint/zip.h"

#include <algorithm>

#include "base/byte_reader.h"
#include "base/text.h"
#include "io/store/remote/remote.h"

namespace togguf::io {
namespace {

constexpr std::string_view kLocalSignature = "PK\3\4";
constexpr std::string_view kCentralSignature = "PK\1\2";
constexpr std::string_view kEndSignature = "PK\5\6";
constexpr std::string_view kEnd64Signature = "PK\6\6";
constexpr std::string_view kLocatorSignature = "PK\6\7";
constexpr uint64_t kLocalBytes = 30;
constexpr uint64_t kEndBytes = 22;
constexpr uint64_t kEnd64Bytes = 56;
constexpr uint64_t kLocatorBytes = 20;

struct ZipDirectory {
  uint64_t members = 0;
  uint64_t size = 0;
  uint64_t offset = 0;
};

struct ZipMember {
  std::string name;
  uint64_t size = 0;
  uint64_t header_offset = 0;
};

bool ends_by(uint64_t offset, uint64_t size, uint64_t end) { return offset <= end && size <= end - offset; }

// Starts after the signature.
ByteReader zip_record(std::string_view bytes, std::string_view signature, const Path& path) {
  ByteReader reader(bytes, path, "the zip archive");
  if (reader.bytes(signature.size()) != signature)
    throw reader.damaged("a record is not where it should be; download it again");
  return reader;
}

ZipDirectory read_zip64_end(const File& file, std::string_view locator_bytes) {
  ByteReader locator = zip_record(locator_bytes, kLocatorSignature, file.path());
  locator.bytes(4);  // disk
  const auto offset = locator.number<uint64_t>();
  if (!ends_by(offset, kEnd64Bytes, file.size())) throw locator.damaged("its zip64 record lies outside the file");
  const std::string bytes = file.read_at(offset, kEnd64Bytes);
  ByteReader end = zip_record(bytes, kEnd64Signature, file.path());
  end.bytes(28);  // size, versions, disks, members on this disk
  return {end.number<uint64_t>(), end.number<uint64_t>(), end.number<uint64_t>()};
}

ZipDirectory find_zip_directory(const File& file) {
  // A comment may follow the end record.
  const uint64_t size = std::min(file.size(), kLocatorBytes + kEndBytes + UINT16_MAX);
  const std::string bytes = file.read_at(file.size() - size, size);
  const std::string_view tail = bytes;
  const size_t at = size < kEndBytes ? std::string::npos : tail.rfind(kEndSignature, size - kEndBytes);
  if (at == std::string::npos) {
    throw InputError(file.path(), "has no zip directory at its end, so it is truncated; download it again");
  }
  if (at >= kLocatorBytes && tail.substr(at - kLocatorBytes).starts_with(kLocatorSignature)) {
    return read_zip64_end(file, tail.substr(at - kLocatorBytes));
  }
  ByteReader end = zip_record(tail.substr(at), kEndSignature, file.path());
  end.bytes(6);  // disks, members on this disk
  return {end.number<uint16_t>(), end.number<uint32_t>(), end.number<uint32_t>()};
}

// Each field that is all ones has its 64 bits in the zip64 extension, in a fixed order.
void widen_zip_fields(ByteReader extensions, std::initializer_list<uint64_t*> fields, const Path& path) {
  constexpr uint16_t kZip64Extension = 1;
  while (extensions.rest().size() >= 4) {
    const auto id = extensions.number<uint16_t>();
    ByteReader values(extensions.bytes(extensions.number<uint16_t>()), path, "the zip archive");
    if (id != kZip64Extension) continue;
    for (uint64_t* field : fields) {
      if (*field == UINT32_MAX) *field = values.number<uint64_t>();
    }
    return;
  }
}

ZipMember read_zip_member(std::string_view& directory, const Path& path) {
  ByteReader entry = zip_record(directory, kCentralSignature, path);
  entry.bytes(4);  // versions
  const bool encrypted = (entry.number<uint16_t>() & 1) != 0;
  const bool compressed = entry.number<uint16_t>() != 0;
  entry.bytes(8);  // time, checksum
  uint64_t stored_size = entry.number<uint32_t>();
  ZipMember member{.size = entry.number<uint32_t>()};
  const auto name_bytes = entry.number<uint16_t>();
  const auto extension_bytes = entry.number<uint16_t>();
  const auto comment_bytes = entry.number<uint16_t>();
  entry.bytes(8);  // disk, attributes
  member.header_offset = entry.number<uint32_t>();
  member.name = entry.bytes(name_bytes);
  widen_zip_fields({entry.bytes(extension_bytes), path, "the zip archive"},
                   {&member.size, &stored_size, &member.header_offset}, path);
  entry.bytes(comment_bytes);
  if (compressed || encrypted || stored_size != member.size) {
    throw InputError(path,
                     "{:.200} is compressed or encrypted, which torch.save never does to weights; save them again",
                     member.name);
  }
  directory = entry.rest();
  return member;
}

// Only the member's own header tells how much padding precedes its data.
uint64_t zip_data_offset(const File& file, const ZipMember& member) {
  const std::string bytes = file.read_at(member.header_offset, kLocalBytes);
  ByteReader header = zip_record(bytes, kLocalSignature, file.path());
  header.bytes(22);  // what the directory repeats
  const uint64_t name_bytes = header.number<uint16_t>();
  return member.header_offset + kLocalBytes + name_bytes + header.number<uint16_t>();
}

}  // namespace

std::map<std::string, ByteRange> read_zip(const File& file) {
  const Path& path = file.path();
  const auto source = SourceFile::describe(file);
  const ZipDirectory directory = find_zip_directory(file);
  if (directory.size > kMaxZipDirectoryBytes) {
    throw InputError(path, "claims a zip directory of {}; the limit is {}", format_bytes(directory.size),
                     format_bytes(kMaxZipDirectoryBytes));
  }
  if (!ends_by(directory.offset, directory.size, source->size)) {
    throw InputError(path, "its zip directory lies outside the file; download it again");
  }
  const std::string entries = file.read_at(directory.offset, directory.size);
  std::string_view rest = entries;
  std::vector<ZipMember> listed;
  std::vector<ByteRange> headers;
  for (uint64_t i = 0; i < directory.members; ++i) {
    const uint64_t offset = listed.emplace_back(read_zip_member(rest, path)).header_offset;
    if (ends_by(offset, kLocalBytes, directory.offset)) headers.push_back({source, offset, kLocalBytes});
  }
  prefetch(headers);
  std::map<std::string, ByteRange> members;
  for (const ZipMember& member : listed) {
    const bool has_header = ends_by(member.header_offset, kLocalBytes, directory.offset);
    const uint64_t offset = has_header ? zip_data_offset(file, member) : UINT64_MAX;
    if (!ends_by(offset, member.size, directory.offset)) {
      throw InputError(path, "{:.200} lies outside the archive; download it again", member.name);
    }
    if (!members.emplace(member.name, ByteRange{source, offset, member.size}).second) {
      throw InputError(path, "{:.200} is in the archive twice", member.name);
    }
  }
  return members;
}

}  // namespace togguf::io
