#pragma once

#include <memory>
#include <string>

#include "io/store/hub/client.h"
#include "io/store/remote/store.h"

namespace togguf::io::hub {

// A repository at the commit that its revision had when it was opened.
class PinnedStore : public Store {
 public:
  virtual const Location& location() const = 0;
  virtual const std::string& commit() const = 0;
  virtual bool is_listed() const = 0;
};

// Files that the Hugging Face cache has are read from there, and with HF_HUB_OFFLINE only those.
std::shared_ptr<PinnedStore> open_store(const Location& location);

}  // namespace togguf::io::hub
