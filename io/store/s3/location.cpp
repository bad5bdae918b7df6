#include "io/store/s3/location.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/text.h"

namespace togguf::io::s3 {

Location Location::parse(std::string_view url) {
  constexpr Code kBadUrl = {"bad-url"};
  constexpr size_t kMostKeyBytes = 1024;
  if (!is_url(url)) throw UsageError(kBadUrl, "'{}' does not begin with s3://", url);
  const std::string_view rest = url.substr(std::string_view("s3://").size());
  const size_t slash = std::min(rest.find('/'), rest.size());
  Location location = {std::string(rest.substr(0, slash)), std::string(rest.substr(std::min(slash + 1, rest.size())))};
  // A secret may hold a slash, so nothing of such a URL is repeated.
  if (location.bucket.find_first_of(":@") != std::string::npos) {
    throw UsageError(kBadUrl,
                     "an s3:// URL names a bucket and a key only; credentials go in AWS_ACCESS_KEY_ID and "
                     "AWS_SECRET_ACCESS_KEY, and a server in AWS_ENDPOINT_URL");
  }
  const auto is_allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_'; };
  if (location.bucket.empty() || location.bucket.size() > 255 || location.bucket.starts_with('.') ||
      !std::ranges::all_of(location.bucket, is_allowed)) {
    throw UsageError(kBadUrl, "{}: '{}' is not the name of a bucket", url, location.bucket);
  }
  if (location.key.size() > kMostKeyBytes) {
    throw UsageError(kBadUrl, "{}: a key has at most {} bytes", url, kMostKeyBytes);
  }
  // Clients, proxies and servers disagree on what these mean.
  for (const std::string& segment : split(location.key, '/')) {
    if (segment == "." || segment == "..")
      throw UsageError(kBadUrl, "{}: a key cannot have a '{}' in it", url, segment);
  }
  return location;
}

}  // namespace togguf::io::s3
