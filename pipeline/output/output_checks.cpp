#include "pipeline/output/output_checks.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <map>
#include <optional>

#include "base/text.h"

namespace togguf::pipeline {
namespace {

std::optional<InputError> lack_of_space(std::span<const std::pair<Path, uint64_t>> files) {
  std::map<dev_t, std::pair<Path, uint64_t>> needs;
  for (const auto& [path, bytes] : files) {
    struct stat status = {};
    if (stat(io::folder_of(path).c_str(), &status) != 0) throw SystemError(io::folder_of(path), "examine");
    needs.try_emplace(status.st_dev, path, 0).first->second.second += bytes;
  }
  for (const auto& [device, need] : needs) {
    struct statvfs space = {};
    // Some FUSE file systems report no size at all.
    if (statvfs(io::folder_of(need.first).c_str(), &space) != 0 || space.f_blocks == 0) continue;
    if (const uint64_t free = space.f_bavail * space.f_frsize; need.second > free) {
      return InputError(need.first, "the output needs {} of disk space, but only {} is free", format_bytes(need.second),
                        format_bytes(free));
    }
  }
  return std::nullopt;
}

}  // namespace

void require_space(std::span<const std::pair<Path, uint64_t>> files) {
  if (const std::optional<InputError> lack = lack_of_space(files)) throw InputError(*lack);
}

bool has_space(std::span<const std::pair<Path, uint64_t>> files) { return !lack_of_space(files); }

}  // namespace togguf::pipeline
