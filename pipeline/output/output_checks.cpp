#include "pipeline/output/output_checks.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <map>

#include "base/text.h"

namespace togguf::pipeline {
namespace {

namespace fs = std::filesystem;

bool is_same_file(const Path& first, const Path& second) {
  std::error_code missing;
  return fs::equivalent(first, second, missing);
}

// A checkpoint's folder may hold an older output, but none of its other files may be replaced.
bool belongs_to_checkpoint(const Path& folder, const Path& output) {
  if (output.extension() == ".gguf" || !fs::is_directory(folder)) return false;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied);
  for (; entry != fs::recursive_directory_iterator(); ++entry) {
    if (entry.depth() > 0) entry.disable_recursion_pending();
    if (is_same_file(*entry, output)) return !io::is_gguf(output);
  }
  return false;
}

}  // namespace

void require_safe_output(const Plan& plan, const Path& output) {
  if (!fs::is_directory(io::folder_of(output))) {
    throw InputError(output, "there is no folder {}; make it first", io::folder_of(output).string());
  }
  if (!fs::exists(output)) return;
  // /dev/stdout is such a link. It can lead to a regular file, but the rename would replace the link.
  const bool is_descriptor = fs::is_symlink(output) && fs::read_symlink(output).string().starts_with("/proc/");
  if (is_descriptor || !fs::is_regular_file(output)) {
    throw InputError(output, "is a folder or a device; name a file, such as model.gguf");
  }
  const bool is_input =
      std::ranges::any_of(plan.inputs, [&](const auto& input) { return is_same_file(input->path, output); });
  if (is_input || belongs_to_checkpoint(plan.source, output)) {
    throw InputError(output, "is one of the inputs; choose another output");
  }
}

void require_space(std::span<const std::pair<Path, uint64_t>> files) {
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
      throw InputError(need.first, "the output needs {} of disk space, but only {} is free", format_bytes(need.second),
                       format_bytes(free));
    }
  }
}

}  // namespace togguf::pipeline
