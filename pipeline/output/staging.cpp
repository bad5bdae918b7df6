#include "pipeline/output/staging.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "io/store/http/http.h"
#include "pipeline/output/bucket_output.h"
#include "pipeline/plan/fingerprint.h"

namespace togguf::pipeline {
namespace {

// Its name can be foreseen, and others may write to the folder above.
void make_private_folder(const Path& folder) {
  if (mkdir(folder.c_str(), 0700) == 0) return;
  if (errno != EEXIST)
    throw SystemError(folder.parent_path(), "make a folder for the files to upload").with({"bad-scratch"});
  struct stat status = {};
  if (lstat(folder.c_str(), &status) != 0) throw SystemError(folder, "examine");
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid()) {
    throw InputError(Code{"bad-scratch"}, folder, "is not a folder of this user's");
  }
}

}  // namespace

Path default_scratch() { return io::http::environment_value("TMPDIR").value_or("/var/tmp"); }

Staging::Staging(const Path& scratch, const Plan& plan, std::span<const size_t> files, std::string_view part_label) {
  const auto first = std::ranges::find_if(plan.files, is_in_bucket);
  const std::string run = checksum(fmt::format("{} {} {}", geteuid(), first->whole.string(), part_label));
  folder_ = scratch / ("togguf-upload-" + run.substr(0, 16));
  make_private_folder(folder_);
  try {
    lock_ = std::make_unique<io::Lock>(folder_ / "run");
  } catch (const InputError&) {
    throw InputError(Code{"output-busy"}, first->whole,
                     "another togguf is writing this; wait for it, or choose another output");
  }
  // A key's last part may be too long for a file's name, or the same as another's.
  std::set<std::string> stems = {"run"};
  for (const size_t file : files) {
    if (!is_in_bucket(plan.files[file])) continue;
    const Path& url = plan.files[file].path;
    const std::string stem = checksum(url.string()).substr(0, 8);
    paths_[file] = folder_ / (stem + "." + url.filename().string().substr(0, 200));
    stems.insert(stem);
  }
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    const std::string name = entry.path().filename();
    if (!stems.contains(name.substr(0, name.find('.')))) io::remove_file(entry.path());
  }
}

Staging::~Staging() {
  lock_.reset();
  rmdir(folder_.c_str());
}

void Staging::discard(size_t file) const {
  const Path& path = paths_.at(file);
  io::remove_file(path);
  io::remove_file(path.string() + ".lock");
  OutputNames(path).discard(Receipt::dropped);
}

Staging::Redirection::Redirection(const Staging& staging, Plan& plan) : plan_(plan) {
  for (const auto& [file, path] : staging.paths_) other_paths_[file] = {path, path};
  swap_paths();
}

void Staging::Redirection::swap_paths() {
  for (auto& [file, paths] : other_paths_) {
    plan_.files[file].path.swap(paths.first);
    plan_.files[file].whole.swap(paths.second);
  }
}

}  // namespace togguf::pipeline
