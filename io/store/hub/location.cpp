#include "io/store/hub/location.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "io/store/http/url.h"
#include "io/store/hub_cache.h"

namespace togguf::io::hub {

Location Location::parse(std::string_view url) {
  constexpr std::string_view kScheme = "hf://";
  const auto malformed = [&] { return UsageError("{} is not hf://org/name[@revision][/folder or file]", url); };
  std::vector<std::string> parts = split(url.substr(kScheme.size()), '/');
  const bool has_kind = parts.size() > 2 && (parts[0] == "datasets" || parts[0] == "models");
  const std::string prefix = has_kind && parts[0] == "datasets" ? "datasets/" : "";
  if (has_kind) parts.erase(parts.begin());
  if (parts.size() < 2) throw malformed();

  const size_t at = parts[1].find('@');
  const std::string id = parts[0] + "/" + parts[1].substr(0, at);
  Location location = {.repository = prefix + id};
  auto rest = parts.begin() + 2;
  if (at != std::string::npos) location.revision = http::percent_decode(parts[1].substr(at + 1));
  if (location.revision == "refs" && parts.size() >= 4 && (parts[2] == "pr" || parts[2] == "convert")) {
    location.revision = fmt::format("refs/{}/{}", parts[2], parts[3]);
    rest += 2;
  }
  // Each becomes part of a path in the cache.
  const std::string& revision = location.revision;
  if (!is_repository_id(id) || revision.empty() || revision.starts_with('/') || revision == "." ||
      revision.find("..") != std::string::npos || std::ranges::count(revision, '\0') > 0 ||
      std::find(rest, parts.end(), "..") != parts.end()) {
    throw malformed();
  }
  parts.erase(parts.begin(), rest);
  std::erase(parts, "");
  location.name = join(parts, "/");
  return location;
}

std::string Location::url_of(const std::string& file) const {
  return fmt::format("hf://{}{}{}{}", repository, revision == "main" ? "" : "@" + http::percent_encode(revision),
                     file.empty() ? "" : "/", file);
}

std::string Location::kind_and_id() const {
  return std::ranges::count(repository, '/') > 1 ? repository : "models/" + repository;
}

bool is_commit(std::string_view revision) {
  constexpr size_t kDigits = 40;
  return revision.size() == kDigits && revision.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace togguf::io::hub
