#include "pipeline/output/checksums.h"

#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "io/os/machine.h"
#include "io/store/file_digest.h"

namespace togguf::pipeline {
namespace {

// sha256sum marks a line whose name has escapes with a leading backslash.
std::string checksum_line(std::string_view digest, const Path& file) {
  const std::string name = file.filename();
  const std::string escaped = replace_all(replace_all(replace_all(name, "\\", "\\\\"), "\n", "\\n"), "\r", "\\r");
  return fmt::format("{}{}  {}\n", escaped == name ? "" : "\\", digest, escaped);
}

// So that a finished part, run again, returns at once.
bool is_up_to_date(const Path& list, const std::vector<Path>& files) {
  constexpr size_t kDigits = 64;
  if (!std::filesystem::exists(list)) return false;
  uint64_t size = 0;
  for (const Path& file : files) {
    if (std::filesystem::last_write_time(file) >= std::filesystem::last_write_time(list)) return false;
    size += checksum_line(std::string(kDigits, '0'), file).size();
  }
  if (std::filesystem::file_size(list) != size) return false;
  const std::string text = io::read_file(list, size);
  return std::ranges::all_of(files, [&](const Path& file) { return text.find(checksum_line("", file)) != text.npos; });
}

}  // namespace

std::vector<Path> write_checksums(const Plan& plan, std::span<const size_t> files, std::string_view label,
                                  const StreamOptions& options) {
  std::map<Path, std::vector<Path>> lists;
  for (const size_t index : files) {
    const PlannedFile& file = plan.files[index];
    lists[fmt::format("{}{}{}.sha256", file.whole.string(), label.empty() ? "" : ".", label)].push_back(file.path);
  }
  std::vector<Path> paths;
  paths.reserve(lists.size());
  for (const auto& list : lists) paths.push_back(list.first);

  tbb::task_arena(static_cast<int>(options.threads > 0 ? options.threads : io::usable_cores())).execute([&] {
    tbb::parallel_for(size_t{0}, paths.size(), [&](size_t list) {
      const std::vector<Path>& listed = lists.at(paths[list]);
      if (is_up_to_date(paths[list], listed)) return;
      std::vector<std::string> lines(listed.size());
      tbb::parallel_for(size_t{0}, listed.size(), [&](size_t i) {
        lines[i] = checksum_line(io::sha256_of_file(listed[i], [&] { options.throw_if_stopped(); }), listed[i]);
      });
      io::replace_file(paths[list], join(lines, ""));
    });
  });
  return paths;
}

}  // namespace togguf::pipeline
