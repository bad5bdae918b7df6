#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "io/os/file.h"

namespace togguf::io {

bool is_program(const Path& path);
// Only in PATH's absolute folders: a relative one could hold a program that came with a download.
std::optional<Path> find_program_on_path(std::string_view name);

// Another program, started without a shell. It is killed with its children when this goes, and when togguf dies.
class Process {
 public:
  // `environment` holds NAME=VALUE. Its output goes to the new file `log`. It gets `descriptors` as 3, 4 and on.
  Process(std::vector<std::string> arguments, std::vector<std::string> environment, const Path& log,
          std::vector<int> descriptors = {});
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  // "exited with 1", "died of signal 6 (Aborted)", or nothing while it runs.
  std::optional<std::string> ending() const;
  void kill() const;
  // The last 64 KiB.
  std::string output() const;

 private:
  File log_;
  pid_t id_ = -1;
};

}  // namespace togguf::io
