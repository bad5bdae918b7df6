#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

namespace togguf::pipeline {

// Keeps flushes to about a tenth of the time where they are dear, as on a mount that uploads the whole file for each.
class FlushPace {
 public:
  using Seconds = std::chrono::duration<double>;

  // How long to leave the disk alone. After a local disk's flush, that is next to nothing.
  Seconds rest_after(Seconds cost) {
    constexpr Seconds kRestsAsLongAsItTook(0.1);
    constexpr double kLargestFactor = 9;
    // One slow flush may only mean that the process was suspended.
    const Seconds lasting = std::min(cost, std::exchange(last_cost_, Seconds(cost)));
    return lasting * std::min(kLargestFactor, lasting / kRestsAsLongAsItTook);
  }

 private:
  Seconds last_cost_{0};
};

}  // namespace togguf::pipeline
