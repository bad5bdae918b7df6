#pragma once

#include <string>
#include <string_view>

namespace togguf::io::hub {

inline bool is_url(std::string_view text) { return text.starts_with("hf://"); }

// "hf://[datasets/]org/name[@revision][/folder or file]", as huggingface_hub writes it: a slash in a revision is "%2F",
// except in "refs/pr/N" and "refs/convert/NAME".
struct Location {
  std::string repository;  // "org/name" or "datasets/org/name"
  std::string revision = "main";
  std::string name = {};

  // Throws a UsageError.
  static Location parse(std::string_view url);

  std::string url_of(const std::string& file) const;
  // "models/org/name", as the API and the cache tell the kinds apart.
  std::string kind_and_id() const;
};

bool is_commit(std::string_view revision);

}  // namespace togguf::io::hub
