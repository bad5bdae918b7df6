#pragma once

#include "io/file.h"

namespace togguf::io {

// For a file that does not start as its format should. Throws, with the remedy, if it is what a failed download
// leaves behind: nothing, zeros, a Git LFS pointer or a web page.
void refuse_failed_download(const File& file);

}  // namespace togguf::io
