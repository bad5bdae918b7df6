#include "io/store/checksum_lists.h"

#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "io/os/file.h"

namespace togguf::io {
namespace {

void find_listed_digests(const Path& list, const std::string& name, std::vector<ListedDigest>& found) {
  constexpr size_t kDigits = 64;
  const std::string escaped = replace_all(replace_all(replace_all(name, "\\", "\\\\"), "\n", "\\n"), "\r", "\\r");
  uint64_t offset = 0;
  for (const std::string& line : split(read_file(list, kMaxChecksumListBytes), '\n')) {
    // A leading backslash marks a name with escapes. Two characters, which tell text from binary, follow the digest.
    const size_t start = line.starts_with('\\') ? 1 : 0;
    std::string_view listed = std::string_view(line).substr(std::min(line.size(), start + kDigits + 2));
    if (listed.ends_with('\r')) listed.remove_suffix(1);
    if (listed.starts_with("./")) listed.remove_prefix(2);
    if (listed == (start == 1 ? escaped : name)) {
      found.push_back({list, lower_case(line.substr(start, kDigits)), offset + start});
    }
    offset += line.size() + 1;
  }
}

}  // namespace

std::vector<ListedDigest> listed_digests(const Path& file) {
  std::vector<ListedDigest> found;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(folder_of(file), unreadable)) {
    const Path list = file.parent_path() / entry.path().filename();
    if (list.extension() != ".sha256" && list.filename() != "SHA256SUMS") continue;
    if (!entry.is_regular_file(unreadable) || access(list.c_str(), R_OK) != 0) continue;
    if (entry.file_size(unreadable) <= kMaxChecksumListBytes) find_listed_digests(list, file.filename(), found);
  }
  // A release lists its types' folders too.
  const Path own_folder =
      is_remote(file) ? Path() : std::filesystem::weakly_canonical(absolute(folder_of(file)), unreadable);
  const Path above = own_folder.parent_path() / "SHA256SUMS";
  if (own_folder.has_filename() && access(above.c_str(), R_OK) == 0 &&
      file_size(above, unreadable) <= kMaxChecksumListBytes) {
    find_listed_digests(above, own_folder.filename() / file.filename(), found);
  }
  std::ranges::sort(found, {}, &ListedDigest::list);
  return found;
}

}  // namespace togguf::io
