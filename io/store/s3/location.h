#pragma once

#include <string>
#include <string_view>

namespace togguf::io::s3 {

inline bool is_url(std::string_view text) { return text.starts_with("s3://"); }

// "s3://bucket/key". As in the AWS tools, the key is taken as it is written: "%" and "?" mean themselves.
struct Location {
  std::string bucket;
  std::string key;  // or a prefix; may be empty

  // Throws a UsageError.
  static Location parse(std::string_view url);
  std::string url() const { return "s3://" + bucket + "/" + key; }
};

}  // namespace togguf::io::s3
