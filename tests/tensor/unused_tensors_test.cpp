#include "tensor/schemes/unused_tensors.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace togguf {
namespace {

TEST(UnusedTensors, BehaveAsASetWhereverTheLastSearchEnded) {
  std::mt19937 random(1);
  for (const int count : {0, 1, 3, 50}) {
    std::vector<io::StoredTensor> stored;
    std::set<std::string> left;
    for (int i = count; i-- > 0;) stored.push_back({.name = *left.insert(std::to_string(2 * i)).first});
    UnusedTensors unused(stored);
    for (int step = 0; step < 400; ++step) {
      const std::string name = std::to_string(random() % 110);
      const io::StoredTensor* found = step % 4 == 0 ? unused.take(name) : unused.peek(name);
      ASSERT_EQ(found ? found->name : "", left.contains(name) ? name : "");
      if (step % 4 == 0) left.erase(name);
    }
  }
}

}  // namespace
}  // namespace togguf
