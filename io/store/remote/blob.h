#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "io/store/http/http.h"

namespace togguf::io {

class ReadCache;

// One version of a file on a server. Thread-safe.
class Blob {
 public:
  using Sink = std::function<void(uint64_t offset, std::string_view bytes)>;

  // Equal versions have equal bytes, on any node.
  Blob(std::string url, uint64_t size, std::string version);
  virtual ~Blob();
  Blob(const Blob&) = delete;
  Blob& operator=(const Blob&) = delete;

  const std::string& url() const { return url_; }
  uint64_t size() const { return size_; }
  const std::string& version() const { return version_; }

  // One request, which goes on where it broke off. The sink gets each byte once, in order.
  void fetch(uint64_t offset, uint64_t size, const Sink& sink) const;
  void fetch(uint64_t offset, std::span<std::byte> bytes) const;

  // For the small reads of parsers.
  ReadCache& cache() const { return *cache_; }

 protected:
  using BodyReader = decltype(http::Request::on_body);

  // One attempt at a GET with this Range header. Throws unless it ends in a 2xx response.
  virtual void get(const std::string& range, const BodyReader& on_body) const = 0;

  InputError changed() const;

 private:
  uint64_t start_of_body(const http::Response& head, uint64_t wanted) const;

  std::string url_;
  uint64_t size_;
  std::string version_;
  std::unique_ptr<ReadCache> cache_;
};

// An ETag without its quotes or the mark of a weak one.
std::string bare_etag(std::string_view etag);

// Planning passes over some Errors, such as a bad model card's. A server's fault must not change the output that way,
// so it leaves the stores as a plain Failure, which only a front end catches.
template <typename Work>
auto with_final_errors(const Work& work) {
  try {
    return work();
  } catch (const Interrupted&) {
    throw;
  } catch (const Error& error) {
    throw Failure(error.kind(), error.code(), error.what());
  }
}

}  // namespace togguf::io
