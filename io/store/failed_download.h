#pragma once

#include "io/os/file.h"

namespace togguf::io {

// Throws, with the remedy, if the bytes are what a failed download leaves behind: nothing, zeros, a Git LFS pointer, a
// web page or a server's refusal.
void refuse_failed_download(std::string_view bytes, const Path& path);
void refuse_failed_download(const File& file);

// For a format that any text would pass for. The text must be UTF-8 without a NUL, and may be empty.
void require_downloaded_text(std::string_view text, const Path& path);
// read_text(), with that check.
std::string read_downloaded_text(const Path& path, uint64_t limit);

}  // namespace togguf::io
