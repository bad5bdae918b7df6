#pragma once

#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "base/error.h"

namespace togguf::io {

class Blob;

// On the server, or else a copy on this machine.
struct RemoteFile {
  std::shared_ptr<const Blob> blob = {};
  Path copy = {};
};

// A Hub repository at one commit, or a bucket. A name keeps the version that it had when it was first looked up.
// Names have no slash at either end, and the top folder's is empty. Thread-safe.
class Store {
 public:
  virtual ~Store() = default;

  virtual std::optional<RemoteFile> find(const std::string& name) = 0;
  // As find(), where that may need a request more.
  virtual bool has(const std::string& name) { return find(name).has_value(); }
  // The files and folders in a folder. None if there is no such folder.
  virtual std::set<std::string> list(const std::string& folder) = 0;
  // Throws if one of these files has another version by now.
  virtual void require_unchanged(std::span<const std::string> /*names*/) {}
};

inline std::string name_in(const std::string& folder, const std::string& name) {
  return folder.empty() ? name : folder + "/" + name;
}

}  // namespace togguf::io
