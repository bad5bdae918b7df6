#include "tools/release/ledger.h"

#include <oneapi/tbb/parallel_for.h>

#include "base/text.h"
#include "io/os/file.h"
#include "io/os/machine.h"
#include "io/store/file_digest.h"
#include "pipeline/plan/fingerprint.h"
#include "pipeline/stream/workers.h"

namespace togguf::tools {

// A line holds a key's hash, a space and the value.
Ledger::Ledger(Path path) : path_(std::move(path)) {
  constexpr uint64_t kMaxBytes = 64 << 20;
  if (!exists(path_)) return;
  for (const std::string& line : split(io::read_file(path_, kMaxBytes), '\n')) {
    const size_t space = line.find(' ');
    if (space != std::string::npos) entries_[line.substr(0, space)] = line.substr(space + 1);
  }
}

std::optional<std::string> Ledger::find(const std::string& key) const {
  const auto found = entries_.find(pipeline::checksum(key));
  return found == entries_.end() ? std::nullopt : std::optional(found->second);
}

void Ledger::keep(const std::string& key, const std::string& value) {
  entries_[pipeline::checksum(key)] = replace_all(value, "\n", " ");
  save();
}

void Ledger::save() const {
  std::string text;
  for (const auto& [key, value] : entries_) text += fmt::format("{} {}\n", key, value);
  io::replace_file(path_, text);
}

std::vector<std::string> Ledger::digests(const std::vector<Path>& files, const pipeline::StreamOptions& options) {
  std::vector<std::string> keys;
  std::vector<std::string> found;
  std::vector<size_t> unknown;
  for (const Path& file : files) {
    found.push_back(find(keys.emplace_back("digest " + stamp_of_file(file))).value_or(""));
    if (found.back().empty()) unknown.push_back(found.size() - 1);
  }
  if (unknown.empty()) return found;
  pipeline::run_with_helpers((options.threads > 0 ? options.threads : io::usable_cores()) - 1, [&] {
    tbb::parallel_for(size_t{0}, unknown.size(), [&](size_t i) {
      found[unknown[i]] = io::sha256_of_file(files[unknown[i]], [&] { options.throw_if_stopped(); });
    });
  });
  for (const size_t file : unknown) entries_[pipeline::checksum(keys[file])] = found[file];
  save();
  return found;
}

std::string stamp_of_file(const Path& path) {
  const auto file = io::SourceFile::describe(io::File::open_to_read(path));
  return fmt::format("{} {} {} {} {}", path.filename().string(), file->inode, file->size, file->modified_ns,
                     file->changed_ns);
}

}  // namespace togguf::tools
