#include "pipeline/output/checksums.h"

#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "io/os/file_note.h"
#include "io/os/machine.h"
#include "io/store/file_digest.h"
#include "pipeline/output/output_names.h"
#include "pipeline/plan/fingerprint.h"
#include "pipeline/stream/workers.h"

namespace togguf::pipeline {
namespace {

// A split that waits for other parts may take its name at any moment.
io::File open_newest(const Path& output) {
  try {
    return io::File::open_to_read(OutputNames(output).partial);
  } catch (const SystemError& error) {
    if (error.number() != ENOENT) throw;
    return io::File::open_to_read(output);
  }
}

// Ties a list to the very files that were read for it.
std::string note_for_list(std::string_view text, const std::vector<Path>& files) {
  std::string facts(text);
  for (const Path& path : files) {
    const auto file = io::SourceFile::describe(open_newest(path));
    facts += fmt::format("{} {} {} {}\n", path.filename().string(), file->inode, file->size, file->modified_ns);
  }
  return checksum(facts);
}

// So that a finished part, run again, returns at once.
bool is_up_to_date(const Path& list, const std::vector<Path>& files) {
  uint64_t size = 0;
  for (const Path& file : files) size += checksum_line(std::string(64, '0'), file).size();
  std::error_code absent;
  return std::filesystem::file_size(list, absent) == size &&
         io::attached_note(list) == note_for_list(io::read_file(list, size), files);
}

}  // namespace

Path checksum_list_path(const Path& whole, std::string_view label) {
  return fmt::format("{}{}{}.sha256", whole.string(), label.empty() ? "" : ".", label);
}

// sha256sum marks a line whose name has escapes with a leading backslash.
std::string checksum_line(std::string_view digest, const Path& file) {
  const std::string name = file.filename();
  const std::string escaped = replace_all(replace_all(replace_all(name, "\\", "\\\\"), "\n", "\\n"), "\r", "\\r");
  return fmt::format("{}{}  {}\n", escaped == name ? "" : "\\", digest, escaped);
}

std::vector<Path> write_checksums(const Plan& plan, std::span<const size_t> files, std::string_view label,
                                  const StreamOptions& options, std::span<const std::string> known) {
  std::map<Path, std::vector<Path>> lists;
  std::map<Path, std::string> digests;
  for (const size_t index : files) {
    const PlannedFile& file = plan.files[index];
    lists[checksum_list_path(file.whole, label)].push_back(file.path);
    if (index < known.size() && !known[index].empty()) digests[file.path] = known[index];
  }
  std::vector<Path> paths;
  paths.reserve(lists.size());
  for (const auto& list : lists) paths.push_back(list.first);

  run_with_helpers((options.threads > 0 ? options.threads : io::usable_cores()) - 1, [&] {
    tbb::parallel_for(size_t{0}, paths.size(), [&](size_t list) {
      const std::vector<Path>& listed = lists.at(paths[list]);
      // A file whose digest is known has been handed on, and may be gone.
      if (digests.empty() && is_up_to_date(paths[list], listed)) return;
      std::vector<std::string> lines(listed.size());
      tbb::parallel_for(size_t{0}, listed.size(), [&](size_t i) {
        const auto check_stop = [&] { options.throw_if_stopped(); };
        lines[i] = checksum_line(digests.contains(listed[i]) ? digests.at(listed[i])
                                                             : io::sha256_of_file(open_newest(listed[i]), check_stop),
                                 listed[i]);
      });
      const std::string text = join(lines, "");
      io::replace_file(paths[list], text);
      if (digests.empty()) io::attach_note(paths[list], note_for_list(text, listed));
    });
  });
  return paths;
}

}  // namespace togguf::pipeline
