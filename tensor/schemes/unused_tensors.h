#pragma once

#include <string_view>
#include <vector>

#include "io/checkpoint/stored_tensor.h"

namespace togguf {

// A checkpoint's tensors by name, until each is taken. A search starts where the last one ended: a weight's scales sort
// next to it, and with half a million tensors a hash table would miss the cache at every look.
class UnusedTensors {
 public:
  // `stored` must outlive it.
  explicit UnusedTensors(const std::vector<io::StoredTensor>& stored);

  // Both give null for a name that is absent or taken.
  const io::StoredTensor* peek(std::string_view name) const;
  const io::StoredTensor* take(std::string_view name);

 private:
  struct Entry {
    std::string_view name;
    const io::StoredTensor* tensor;
  };

  std::vector<Entry> entries_;  // sorted
  mutable size_t last_ = 0;
};

}  // namespace togguf
