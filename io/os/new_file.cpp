#include "io/os/new_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

namespace togguf::io {

void copy_bytes(const File& from, uint64_t from_offset, uint64_t size, const File& to, uint64_t to_offset) {
  const uint64_t end = from_offset + size;
  auto in = static_cast<off_t>(from_offset);
  auto out = static_cast<off_t>(to_offset);
  while (copy_file_range(from.descriptor(), &in, to.descriptor(), &out, end - in, 0) > 0) {
  }
  // The kernel refuses between file systems. After any other failure, this names the file at fault.
  const uint64_t step = from.blob() ? 64 << 20 : 1 << 20;  // a large remote read takes several connections
  std::string buffer;
  for (uint64_t done = in - from_offset; done < size; done += buffer.size()) {
    buffer.resize(std::min<uint64_t>(size - done, step));
    from.read_at(from_offset + done, std::as_writable_bytes(std::span(buffer)));
    to.write_at(to_offset + done, buffer);
  }
}

NewFile::NewFile(Path target) : target_(std::move(target)) {
  const std::filesystem::file_status status = std::filesystem::status(target_);
  if (exists(status) && !is_regular_file(status)) throw InputError(target_, "is not a file, so it cannot be replaced");
  const Path unfinished = target_.string() + ".unfinished";
  remove_file(unfinished);
  file_ = File(unfinished, O_WRONLY | O_CREAT | O_EXCL);
}

NewFile::~NewFile() {
  if (file_.descriptor() >= 0) unlink(file_.path().c_str());
}

void NewFile::finish(std::string_view header) {
  file_.write_at(0, header);
  file_.sync();
  rename_durably(file_.path(), target_);
  file_ = File();
}

}  // namespace togguf::io
