#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "io/store/hub/client.h"
#include "io/store/remote/blob.h"

namespace togguf::io::hub {

// What the files of one repository share.
struct Pinned {
  explicit Pinned(const Location& location) : client(location) {}

  Client client;
  std::string commit;
  // Links in a row that were refused before they served a byte.
  std::atomic<unsigned> useless_links = 0;
};

// Reads by the file's link, and resolves it again when that has expired.
std::shared_ptr<const Blob> make_blob(std::shared_ptr<Pinned> repository, const std::string& name,
                                      const Resolved& resolved);

}  // namespace togguf::io::hub
