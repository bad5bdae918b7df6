#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "tests/support/variables.h"

namespace togguf::test {

// The bucket "b" in memory, on loopback, which the AWS_* variables name while this lives. It checks no signature:
// tests/system/s3 has a server that does.
class MockBucket {
 public:
  enum class Fault { none, refused, lost_answer, error_inside, denied };
  using Contents = std::map<std::string, std::string>;

  MockBucket();
  ~MockBucket();
  MockBucket(const MockBucket&) = delete;
  MockBucket& operator=(const MockBucket&) = delete;

  struct Object {
    std::string bytes;
    std::map<std::string, std::string> metadata;
  };
  struct Upload {
    std::string key;
    Object object;
    std::map<int, std::string> parts;
  };

  Contents contents() const;

  // Requests are served one at a time, and these are for the times between runs.
  std::map<std::string, Object> objects;
  std::map<std::string, Upload> uploads;  // by id
  size_t requests = 0;
  size_t bytes_received = 0;
  std::function<Fault(size_t request, const std::string& method)> fault;
  std::function<void()> after_request;

 private:
  struct Server;
  Variables variables_;
  std::unique_ptr<Server> server_;
};

}  // namespace togguf::test
