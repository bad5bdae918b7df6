#include "io/store/failed_download.h"

#include <algorithm>

#include "base/text.h"
#include "base/utf8.h"

namespace togguf::io {
namespace {

constexpr size_t kTellingBytes = 64;

// A page, or what the Hub answers in place of a file that is missing, gated or private.
constexpr std::string_view kServerReplies[] = {"<!doctype",       "<html",
                                               "<?xml",           "{\"error\":",
                                               "entry not found", "repository not found",
                                               "access to model", "invalid username or password"};

}  // namespace

void refuse_failed_download(std::string_view bytes, const Path& path) {
  const std::string start = lower_case(bytes.substr(0, kTellingBytes));
  if (start.empty()) throw InputError(path, "is empty; download it again");
  if (start.find_first_not_of('\0') == std::string::npos) {
    throw InputError(path, "starts with zeros, as an unfinished file does; download or write it again");
  }
  if (start.starts_with("version https://git-lfs")) {
    throw InputError(path, "is a Git LFS pointer, not the file itself; run `git lfs pull`");
  }
  if (std::ranges::any_of(kServerReplies, [&](std::string_view reply) { return trim(start).starts_with(reply); })) {
    throw InputError(path,
                     "is a web page or a server's error, not the file itself; log in if the model is gated and "
                     "download it again, or remove it if the model has no such file");
  }
}

void refuse_failed_download(const File& file) {
  refuse_failed_download(file.read_at(0, std::min<uint64_t>(file.size(), kTellingBytes)), file.path());
}

void require_downloaded_text(std::string_view text, const Path& path) {
  if (!text.empty()) refuse_failed_download(text, path);
  if (!is_utf8(text) || text.find('\0') != std::string::npos) {
    throw InputError(path, "is not UTF-8 text; download it again, or save it in that encoding");
  }
}

std::string read_downloaded_text(const Path& path, uint64_t limit) {
  std::string text = read_text(path, limit);
  require_downloaded_text(text, path);
  return text;
}

}  // namespace togguf::io
