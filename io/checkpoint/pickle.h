#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace togguf::io {

inline constexpr uint64_t kMaxPickleBytes = 32 << 20;
// torch.save takes about 30 for a tensor.
inline constexpr uint64_t kMaxPickleSteps = 4'000'000;

// What a pickle describes. A call is noted, never made. Items may be shared and may form cycles.
struct Pickled {
  enum class Kind { none, integer, real, text, sequence, dict, global, call, persistent_id };

  Kind kind = Kind::none;
  int64_t integer = 0;    // True is 1
  std::string_view text;  // of a global or a call, "module.name"
  // A dict has keys and values in turn; a call, its tuple of arguments; a persistent id, the id.
  std::vector<const Pickled*> items;
};

// Pickle protocols 2 to 5, as far as torch.save uses them for tensors.
class Pickle {
 public:
  // A global other than collections.OrderedDict and `globals` is refused. The bytes and the names must outlive this.
  Pickle(std::string_view bytes, std::span<const std::string_view> globals, const Path& file);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const Pickled& root() const { return *root_; }

 private:
  std::deque<Pickled> objects_;
  const Pickled* root_;
};

}  // namespace togguf::io
