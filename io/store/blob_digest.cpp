#include "io/store/blob_digest.h"

#include "base/sha256.h"
#include "io/os/file.h"
#include "io/store/file_digest.h"

namespace togguf::io {
namespace {

constexpr size_t kSha256Digits = 64;
constexpr size_t kSha1Digits = 40;
// The Hub keeps larger files out of Git.
constexpr uint64_t kMaxGitBlobBytes = uint64_t{64} << 20;

}  // namespace

std::optional<std::string> digest_in_name(const Path& path) {
  // One link at a time: a blob may itself link into a shared store, whose names are hashes of another kind.
  constexpr int kMostLinks = 8;
  std::error_code unreadable;
  Path place = path;
  for (int link = 0; link < kMostLinks; ++link) {
    std::string name = place.filename();
    if (name.starts_with("sha256-")) name.erase(0, name.find('-') + 1);
    const bool is_digest = name.find_first_not_of("0123456789abcdef") == std::string::npos &&
                           (name.size() == kSha256Digits ||
                            (name.size() == kSha1Digits && file_size(place, unreadable) <= kMaxGitBlobBytes));
    if (is_digest && canonical(folder_of(place), unreadable).filename() == "blobs") return name;
    if (!is_symlink(place, unreadable)) break;
    place = folder_of(place) / read_symlink(place, unreadable);
  }
  return std::nullopt;
}

bool has_digest(const Path& path, const std::string& digest, const std::function<void()>& between_reads) {
  if (digest.size() == kSha256Digits) return sha256_of_file(path, between_reads) == digest;
  const std::string bytes = read_file(path, kMaxGitBlobBytes);
  return git_blob_id(bytes) == digest;
}

Notice changed_blob_notice(const Path& path) {
  return {"blob-changed",
          fmt::format("{} no longer has the hash that its cache names it by; unless you edited it, download it again",
                      path.string())};
}

void notice_changed_small_blobs(const InputLog& inputs, Notices& notices) {
  constexpr uint64_t kLargestChecked = uint64_t{36} << 20;
  uint64_t budget = 2 * kLargestChecked;
  for (const Path& path : std::set<Path>(inputs.paths())) {
    std::error_code gone;
    const uint64_t size = file_size(path, gone);
    if (gone || size > std::min(budget, kLargestChecked)) continue;
    const std::optional<std::string> digest = digest_in_name(path);
    if (!digest) continue;
    budget -= size;
    if (!has_digest(path, *digest)) notices.push_back(changed_blob_notice(path));
  }
}

}  // namespace togguf::io
