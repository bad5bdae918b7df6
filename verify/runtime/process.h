#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "io/os/file.h"

namespace togguf::verify {

// Another program, started without a shell. It is killed with its children when this goes, and when togguf dies.
class Process {
 public:
  // `environment` holds NAME=VALUE. Its output goes to the new file `log`.
  Process(std::vector<std::string> arguments, std::vector<std::string> environment, const Path& log);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  // "exited with 1", "died of signal 6 (Aborted)", or nothing while it runs.
  std::optional<std::string> ending() const;
  void kill() const;
  // The last 64 KiB.
  std::string output() const;

 private:
  io::File log_;
  pid_t id_ = -1;
};

}  // namespace togguf::verify
