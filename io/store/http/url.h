#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace togguf::io::http {

// An http:// or https:// address. Its path and query stay percent-encoded.
struct Url {
  std::string scheme;
  std::string authority;  // the host, and a port that is not the scheme's own: the value of a Host header
  std::string path;
  std::string query;

  // Nothing for any other text. With a `base`, the text may be relative, as a Location header may.
  static std::optional<Url> parse(const std::string& text, const std::string& base = {});

  // What a message may show of it: a password or a signature is in the other parts.
  std::string origin() const { return scheme + "://" + authority; }
  std::string text() const { return origin() + path + (query.empty() ? "" : "?" + query); }
};

// Leaves letters, digits and "-._~" alone.
std::string percent_encode(std::string_view text);
// Leaves "/" alone too.
std::string percent_encode_path(std::string_view text);
std::string percent_decode(std::string_view text);

}  // namespace togguf::io::http
