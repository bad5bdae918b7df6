#include "pipeline/output/output_names.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "io/os/file.h"
#include "io/os/file_note.h"

namespace togguf::pipeline {
namespace {

int64_t time_of_last_write(const Path& file) {
  return io::SourceFile::describe(io::File::open_to_read(file))->modified_ns;
}

std::string sealed_text(const Path& file, Journal whole) {
  whole.sealed_ns = time_of_last_write(file);
  return encode_journal(whole);
}

bool needs_journal(const OutputNames& names, Receipt receipt) {
  return receipt == Receipt::kept && io::attached_note(names.named).empty();
}

}  // namespace

std::optional<Journal> OutputNames::read_journal() const {
  constexpr uint64_t kMaxJournalBytes = 16 << 20;
  std::error_code absent;
  if (std::filesystem::file_size(journal, absent) > kMaxJournalBytes) return std::nullopt;
  return decode_journal(io::read_file(journal, kMaxJournalBytes));
}

std::optional<Journal> OutputNames::read_receipt() const {
  const int64_t time = time_of_last_write(named);
  std::optional<Journal> receipt = decode_journal(io::attached_note(named));
  // Beside a partial file, the journal is that file's.
  if (!receipt && !io::is_present(partial)) receipt = read_journal();
  return receipt && receipt->sealed_ns == time ? receipt : std::nullopt;
}

void OutputNames::leave_waiting(Journal whole, Receipt receipt) const {
  const std::string text = sealed_text(partial, std::move(whole));
  if (receipt == Receipt::kept) io::attach_note(partial, text);
  io::replace_file(journal, text);
}

void OutputNames::attach_receipt(const Path& file, Journal whole) const {
  const std::string text = sealed_text(file, std::move(whole));
  if (!io::attach_note(file, text)) io::replace_file(journal, text);
}

void OutputNames::publish(Receipt receipt) const {
  io::rename_durably(partial, named);
  if (!needs_journal(*this, receipt)) io::remove_file(journal);
  io::remove_file(io::replacement_path(journal));
}

void OutputNames::discard(Receipt receipt) const noexcept {
  std::error_code ignored;
  if (!needs_journal(*this, receipt)) std::filesystem::remove(journal, ignored);
  for (const Path& path : {io::replacement_path(journal), partial}) std::filesystem::remove(path, ignored);
}

void touch_finished_file(const Path& path) {
  const OutputNames names(path);
  const std::optional<Journal> receipt = names.read_receipt();
  if (utimensat(AT_FDCWD, path.c_str(), nullptr, 0) != 0) throw SystemError(path, "touch");
  if (receipt) names.attach_receipt(path, *receipt);
}

}  // namespace togguf::pipeline
