#pragma once

#include <string_view>

#include "io/os/file.h"

// Overwrites a GGUF's header so that a crash or a power cut at any moment loses nothing:
//   1. the changed bytes go into a record, "FILE.togguf-edit";  2. the magic becomes kEditingMagic;
//   3. the bytes are written;  4. the magic returns;  5. the record is removed.
// Each step is on the disk before the next begins. The caller holds the Lock on the file.
namespace togguf::tools {

// `header` is as long as the old one. Returns the number of bytes that it overwrote.
uint64_t overwrite_header(const Path& path, std::string_view header);

bool is_being_edited(const Path& path);
// Returns whether an interrupted edit had to be finished.
bool finish_interrupted_edit(const Path& path);

}  // namespace togguf::tools
