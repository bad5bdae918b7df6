#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"

// Blocking requests, from any thread, over connections that are kept. TLS is verified, and the usual variables name
// proxies and certificates. No redirect is followed, and no message shows a header or more of a URL than its origin,
// so a secret goes only where its caller sends it.
namespace togguf::io {
class File;
}

namespace togguf::io::http {

using Headers = std::vector<std::pair<std::string, std::string>>;

struct Response {
  int status = 0;
  Headers headers;  // with names in lower case
  std::string body;

  bool ok() const { return status / 100 == 2; }
  std::optional<std::string> header(std::string_view lower_case_name) const;
};

struct FileSpan {
  const File* file = nullptr;
  uint64_t offset = 0;
  uint64_t size = 0;
};

struct Request {
  std::string method = "GET";
  std::string url = {};  // sent as it is, with any "." and ".."
  Headers headers = {};
  // Of a PUT or a POST: `body`, unless `file_body` has a file.
  std::string body = {};
  FileSpan file_body = {};
  std::string ca_bundle = {};  // instead of the environment's

  // Takes the body of a 2xx response piece by piece, in place of Response::body. False ends the transfer as a success.
  std::function<bool(const Response& head, std::string_view bytes)> on_body = {};
  // A longer Response::body is an error.
  uint64_t body_limit = 64 << 20;
  // The service's own setting, which holds unless TOGGUF_HTTP_TIMEOUT is set.
  const char* timeout_variable = nullptr;
};

// One attempt, which returns whatever the status. `subject` starts each error, as "s3://bucket/key" does.
Response send_once(const std::string& subject, const Request& request);

// Throws "rate-limited" for 429, and "server-error" for 408 and any 5xx but 501. `detail` is the server's reason.
void require_no_passing_fault(const std::string& subject, const Response& response, std::string_view detail = {});

// Sends what `prepare` makes, anew for each attempt, until it has no fault that a retry may cure. `check` sees each
// response first, and may throw such a fault too (retry.h). Any other status is returned.
Response send(const std::string& subject, const std::function<Request()>& prepare,
              const std::function<void(const Response&)>& check = {});

// The variable's value, if it has one that is not empty.
std::optional<std::string> environment_value(const char* name);

}  // namespace togguf::io::http
