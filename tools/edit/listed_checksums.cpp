#include "tools/edit/listed_checksums.h"

#include <unistd.h>

#include "io/gguf/split_name.h"
#include "io/os/file.h"
#include "io/store/file_digest.h"

namespace togguf::tools {
namespace {

// "model.gguf.sha256" or "model.gguf.part-2-of-4.sha256". A link leads to somebody else's.
bool is_own_list(const Path& list, const Path& file) {
  const std::optional<io::SplitName> split = io::parse_split_name(file);
  const std::string model = (split ? split->whole : file).filename();
  const std::string stem = list.stem();
  return (stem == model || stem.starts_with(model + ".part-")) && !is_symlink(list) && access(list.c_str(), W_OK) == 0;
}

}  // namespace

ListedChecksums::ListedChecksums(Path file) : file_(std::move(file)) {
  std::string digest;
  for (io::ListedDigest& listed : io::listed_digests(file_)) {
    const bool is_own = is_own_list(listed.list, file_) && exists(file_);
    if (is_own && digest.empty()) digest = io::sha256_of_file(file_);
    (is_own && listed.digest == digest ? renewable_ : others_).push_back(std::move(listed));
  }
}

void ListedChecksums::renew(Notices& notices) const {
  const std::string digest = renewable_.empty() ? "" : io::sha256_of_file(file_);
  for (const io::ListedDigest& listed : renewable_) {
    std::string text = io::read_file(listed.list, io::kMaxChecksumListBytes);
    io::replace_file(listed.list, text.replace(listed.offset, digest.size(), digest));
  }
  for (const io::ListedDigest& listed : others_) {
    notices.push_back({"stale-checksum", fmt::format("{} no longer holds for {}; run sha256sum on that file again",
                                                     listed.list.string(), file_.filename().string())});
  }
}

}  // namespace togguf::tools
