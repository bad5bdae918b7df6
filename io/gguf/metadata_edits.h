#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/metadata.h"

namespace togguf::io {

struct MetadataEdits {
  // KEY=VALUE or KEY=TYPE:VALUE. A key keeps the type that llama.cpp requires of it, else the type that it has.
  std::vector<std::string> set;
  std::vector<std::string> unset;
  std::optional<Path> chat_template;

  bool empty() const { return set.empty() && unset.empty() && !chat_template; }
};

// Unsets, then sets. A value that does not fit its key, or a key that describes the file's layout, is a UsageError.
void apply_edits(const MetadataEdits& edits, Metadata& metadata, Notices& notices);

}  // namespace togguf::io
