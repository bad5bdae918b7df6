#pragma once

#include <initializer_list>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "io/store/http/http.h"
#include "io/store/s3/credentials.h"
#include "io/store/s3/endpoint.h"
#include "io/store/s3/signature.h"
#include "io/store/s3/xml.h"

namespace togguf::io::s3 {

// One request, before it is signed.
struct Call {
  std::string method = "GET";
  std::string key = {};  // empty for the bucket itself
  Fields query = {};
  Fields headers = {};  // with names in lower case
  std::string body = {};
  http::FileSpan file_body = {};
  std::string file_body_sha256 = {};  // the server refuses other bytes
  // Whether a 2xx answer must be whole XML. Such an answer can be an error all the same.
  bool expects_xml = false;
};

struct Object {
  std::string key;
  uint64_t size = 0;
  std::string etag;      // with its quotes, as If-Match takes it
  Fields metadata = {};  // from head() alone: the x-amz-meta-* headers, without that prefix
};

struct Listing {
  std::vector<Object> objects;
  std::vector<std::string> folders;  // whole prefixes, with their last slash
};

// A bucket on the server that the AWS_* variables and shared files name. Thread-safe. No error holds a secret.
class Bucket {
 public:
  // Reads the settings and credentials, and sends nothing yet.
  explicit Bucket(std::string name);

  const std::string& name() const { return name_; }
  std::string url_of(std::string_view key) const { return "s3://" + name_ + "/" + std::string(key); }

  // With retries. Returns a 2xx response or one of a `tolerated` status, and throws for any other.
  http::Response send(const Call& call, std::initializer_list<int> tolerated = {}) const;
  Xml send_for_xml(Call call) const;

  // Nothing if there is no such object.
  std::optional<Object> head(const std::string& key) const;
  // The keys that begin with `prefix`. With `by_folder`, those with a further slash are summed up as folders.
  Listing list(const std::string& prefix, bool by_folder) const;
  // A missing object is no error.
  void remove(const std::string& key) const;

  // The parts of send(), for a caller with a loop of its own. A signature lasts minutes, so sign each attempt.
  http::Request signed_request(const Call& call) const;
  // Throws an http::PassingFault if another attempt may do better, as after learning the bucket's region.
  void throw_if_passing(const Call& call, const http::Request& sent, const http::Response& response) const;
  // For a final answer that is not the wanted one. Its code is "not-found", "no-access", "source-changed" for a failed
  // If-Match, or "store-refused".
  Error refusal(const Call& call, const http::Response& response) const;

 private:
  std::string region() const;
  bool learns_from(const http::Request& sent, const http::Response& response) const;
  std::string reason_in(const http::Response& response) const;

  Bucket(std::string name, const Profile& profile);

  const std::string name_;
  const Endpoint endpoint_;
  mutable CredentialSource credentials_;
  mutable std::mutex mutex_;
  mutable std::string region_;
};

// Such as "NoSuchKey". Empty if the response is no error, or does not say.
std::string error_code_in(const http::Response& response);

}  // namespace togguf::io::s3
