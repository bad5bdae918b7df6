#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

// A short text that follows a file through renames and is no part of its bytes: an extended attribute.
namespace togguf::io {

// False where the file system does not take it.
bool attach_note(const Path& path, std::string_view text);
// Empty if there is none.
std::string attached_note(const Path& path);

}  // namespace togguf::io
