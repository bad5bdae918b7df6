#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>

#include "io/store/http/http.h"
#include "io/store/hub/location.h"

namespace togguf::io::hub {

// What the Hub says of a file, without its bytes.
struct Resolved {
  std::string commit = {};       // may be there for a missing file too, and lacking at a mirror
  std::optional<uint64_t> size;  // none for a missing file
  std::string etag = {};
  std::string link = {};  // where any range of it can be had, perhaps signed, and so for a while only
};

struct FileList {
  std::string commit;  // empty if the server did not say
  std::set<std::string> names;
};

// One repository on the server that HF_ENDPOINT names. The token goes to that origin alone. Thread-safe.
class Client {
 public:
  explicit Client(Location location);

  const Location& location() const { return location_; }
  std::string resolve_url(const std::string& revision, const std::string& name) const;
  bool is_own(const std::string& url) const;

  // With retries. resolve() counts against the quota, and a request for its link on another host does not.
  Resolved resolve(const std::string& revision, const std::string& name) const;
  // One attempt.
  Resolved resolve_once(const std::string& revision, const std::string& name) const;
  // Nothing from a mirror that has no listing.
  std::optional<FileList> list() const;

  // One attempt, which follows redirects until `ends_here` says otherwise. It leaves the last URL in the request.
  http::Response follow(const std::string& subject, http::Request& request,
                        const std::function<bool(const http::Response&)>& ends_here = {}) const;
  // Throws what the Hub's answer means, which is not 2xx.
  [[noreturn]] void refuse(const std::string& subject, const http::Response& response) const;

 private:
  http::Response get_listing(const std::string& url) const;
  std::optional<FileList> list_by_tree() const;

  Location location_;
  std::string endpoint_;
  std::string origin_;
  std::string token_;
  std::string token_source_;  // for messages
};

bool is_offline();

}  // namespace togguf::io::hub
