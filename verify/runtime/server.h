#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/json.h"
#include "io/os/process.h"
#include "io/os/temporary_folder.h"
#include "pipeline/stream/stream.h"

namespace togguf::verify {

struct Runtime {
  Path program;                    // a llama-server
  uint32_t time_limit = 0;         // in seconds, for each start and each request
  pipeline::StreamOptions stream;  // for its threads and its stop flag
};

// `place` is llama-server itself, its folder, or a prefix with it in bin/.
Path find_server_in(const Path& place);
std::optional<Path> find_server_on_path();

// The back ends besides the CPU, such as "CUDA0".
std::vector<std::string> list_devices(const Runtime& runtime);

// A llama-server that listens on a socket in a folder that only this user can enter, and on no network.
// Every failure throws an Error with the cause from its log.
class Server {
 public:
  // Returns once the model is loaded.
  Server(const Runtime& runtime, std::vector<std::string> options);

  Json post(const std::string& path, const std::string& body) const;

 private:
  struct Reply {
    int status = 0;  // 0 if there was none
    std::string body;
  };

  // A GET if there is no body.
  Reply request(const std::string& path, const std::string& body) const;

  const Runtime& runtime_;
  io::TemporaryFolder folder_;
  Path socket_;
  io::Process process_;
};

}  // namespace togguf::verify
