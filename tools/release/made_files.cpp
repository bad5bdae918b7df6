#include "tools/release/made_files.h"

#include "pipeline/output/output_names.h"
#include "pipeline/plan/fingerprint.h"

namespace togguf::tools {
namespace {

// Survives a rename. Empty for a missing file.
std::string identity_of(const Path& path) {
  try {
    const auto file = io::SourceFile::describe(io::File::open_to_read(path));
    return fmt::format("{} {} {}", file->inode, file->size, file->modified_ns);
  } catch (const SystemError& error) {
    if (error.number() != ENOENT) throw;
    return "";
  }
}

}  // namespace

MadeFiles::MadeFiles(const pipeline::Plan& plan, const std::optional<ReleaseRecord>& earlier,
                     const pipeline::StreamOptions& stream)
    : plan_(plan), stream_(stream) {
  const std::string content = pipeline::content_id(plan);
  for (size_t file = 0; file < plan.files.size(); ++file) {
    const pipeline::SourceStamp stamp = pipeline::source_stamp(plan, file);
    keys_.push_back(pipeline::resume_fingerprint(plan, file) + stamp.text + content);
    can_be_trusted_ = can_be_trusted_ && stamp.is_reliable;
  }
  if (!earlier) return;
  for (const RecordedModel& item : earlier->models) edited_[item.made_sha256] = item.model.files.at(0).sha256;
}

void MadeFiles::note(Ledger& ledger, size_t file) const {
  // A split may wait for other parts, and take its name at any moment.
  const Path& path = plan_.files[file].path;
  const std::string waiting = identity_of(pipeline::OutputNames(path).partial);
  const std::string identity = waiting.empty() ? identity_of(path) : waiting;
  if (ledger.find("made " + keys_[file]) == identity) return;
  ledger.keep("checksum " + keys_[file], "");
  ledger.keep("made " + keys_[file], identity);
}

bool MadeFiles::is_there(Ledger& ledger, size_t file) const {
  const Path& path = plan_.files[file].path;
  if (!exists(path)) return false;
  if (ledger.find("made " + keys_[file]) == identity_of(path)) return true;
  const std::optional<std::string> made = checksum(ledger, file);
  if (!made) return false;
  const std::string now = ledger.digests({path}, stream_)[0];
  return now == *made || (edited_.contains(*made) && edited_.at(*made) == now);
}

void MadeFiles::take_checksums(Ledger& ledger, const std::vector<size_t>& files) const {
  std::vector<size_t> unknown;
  std::vector<Path> paths;
  for (const size_t file : files) {
    if (checksum(ledger, file)) continue;
    unknown.push_back(file);
    paths.push_back(plan_.files[file].path);
  }
  const std::vector<std::string> digests = ledger.digests(paths, stream_);
  for (size_t i = 0; i < unknown.size(); ++i) ledger.keep("checksum " + keys_[unknown[i]], digests[i]);
}

std::optional<std::string> MadeFiles::checksum(const Ledger& ledger, size_t file) const {
  const std::optional<std::string> found = ledger.find("checksum " + keys_[file]);
  return found == "" ? std::nullopt : found;
}

}  // namespace togguf::tools
