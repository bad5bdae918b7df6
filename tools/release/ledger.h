#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/stream/stream.h"

namespace togguf::tools {

// What a release's steps have found, each under a key that covers all that it depends on, so that a rerun need not find
// it again. To lose it costs only time. The caller holds a lock.
class Ledger {
 public:
  explicit Ledger(Path path);

  std::optional<std::string> find(const std::string& key) const;
  // Is on the disk when this returns.
  void keep(const std::string& key, const std::string& value);

  // Each file's SHA-256, read in parallel where it is not known.
  std::vector<std::string> digests(const std::vector<Path>& files, const pipeline::StreamOptions& options);

 private:
  void save() const;

  Path path_;
  std::map<std::string, std::string> entries_;
};

// Changes whenever the file is written or replaced.
std::string stamp_of_file(const Path& path);

}  // namespace togguf::tools
