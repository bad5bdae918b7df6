#include "io/store/output_guard.h"

#include <sys/stat.h>

#include <algorithm>
#include <optional>

#include "io/gguf/gguf.h"

namespace togguf::io {
namespace {

namespace fs = std::filesystem;

constexpr Code kOutputIsInput = {"output-is-input"};

std::optional<std::pair<uint64_t, uint64_t>> file_id(const Path& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return std::pair<uint64_t, uint64_t>(status.st_dev, status.st_ino);
}

// The name itself, not what it may link to.
Path in_real_folder(const Path& path) { return fs::weakly_canonical(fs::absolute(folder_of(path))) / path.filename(); }

bool has_work_file_suffix(const Path& path) {
  constexpr std::string_view kSuffixes[] = {".partial", ".journal", ".lock", ".unfinished", ".sha256", ".splits"};
  const std::string suffix = path.extension();
  return suffix.starts_with(".togguf") || std::ranges::count(kSuffixes, suffix) > 0;
}

bool marks_a_checkpoint(const Path& path) {
  constexpr std::string_view kNames[] = {"config.json", "adapter_config.json", "params.json", "tokenizer.json"};
  return std::ranges::count(kNames, path.filename().string()) > 0;
}

// Sentence models keep modules one folder down.
bool holds_file(const Path& folder, const Path& file) {
  fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied);
  for (; entry != fs::recursive_directory_iterator(); ++entry) {
    if (entry.depth() > 0) entry.disable_recursion_pending();
    if (file_id(*entry) == file_id(file)) return true;
  }
  return false;
}

}  // namespace

OutputGuard::OutputGuard(const InputLog& log) {
  for (const Path& path : log.paths()) {
    if (is_remote(path)) {
      remote_files_.insert(path.lexically_normal());
      continue;
    }
    if (const auto id = file_id(path)) files_.insert(*id);
    if (marks_a_checkpoint(path)) checkpoint_folders_.insert(folder_of(path));
    std::error_code gone;
    for (Path owner : {path, fs::is_symlink(path, gone) ? fs::canonical(path, gone) : Path()}) {
      while (has_work_file_suffix(owner)) input_beside_.emplace(in_real_folder(owner.replace_extension()), path);
    }
  }
}

void OutputGuard::require_safe(const Path& output) const {
  require_unread(output);
  if (output.extension() == ".gguf" || !fs::exists(output)) return;
  const auto holds_output = [&](const Path& folder) { return holds_file(folder, output); };
  if (std::ranges::any_of(checkpoint_folders_, holds_output) && !is_gguf(output)) {
    throw InputError(kOutputIsInput, output, "is one of the inputs; choose another output");
  }
}

void OutputGuard::require_safe_object(const Path& url) const {
  const Path output = url.lexically_normal();
  if (remote_files_.contains(output) || remote_files_.contains(output.string() + ".partial")) {
    throw InputError(kOutputIsInput, url, "is one of the inputs; choose another output");
  }
  const auto is_beside = [&](const Path& input) {
    return marks_a_checkpoint(input) && output.native().starts_with((input.parent_path() / "").native());
  };
  if (output.extension() != ".gguf" && std::ranges::any_of(remote_files_, is_beside)) {
    throw InputError(kOutputIsInput, url, "is among the checkpoint's files; name it *.gguf, or choose another output");
  }
}

void OutputGuard::require_unread(const Path& output) const {
  if (is_remote(output)) throw UsageError("{}: this output must be a local file", output.string());
  if (!fs::is_directory(folder_of(output))) {
    throw InputError(output, "there is no folder {}; make it first", folder_of(output).string());
  }
  require_safe_beside(output);
  const auto id = file_id(output);
  if (!id) return;
  // /dev/stdout is such a link. It can lead to a regular file, but the rename would replace the link.
  const bool is_descriptor = fs::is_symlink(output) && fs::read_symlink(output).string().starts_with("/proc/");
  if (is_descriptor || !fs::is_regular_file(output)) throw InputError(output, "is a folder or a device; name a file");
  if (files_.contains(*id)) throw InputError(kOutputIsInput, output, "is one of the inputs; choose another output");
}

void OutputGuard::require_safe_beside(const Path& output) const {
  if (const auto input = input_beside_.find(in_real_folder(output)); input != input_beside_.end()) {
    throw InputError(kOutputIsInput, input->second,
                     "is one of the inputs, but writing {} needs that name; rename it, or choose another output",
                     output.string());
  }
  // togguf's locks are empty.
  const Path lock = output.string() + ".lock";
  if (std::error_code absent; fs::file_size(lock, absent) > 0 && !absent) {
    throw InputError(lock, "is not togguf's, but writing {} needs that name; rename it, or choose another output",
                     output.string());
  }
}

}  // namespace togguf::io
