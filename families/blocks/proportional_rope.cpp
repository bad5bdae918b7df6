#include "families/blocks/proportional_rope.h"

#include <utility>
#include <vector>

namespace togguf::families {

void add_proportional_rope(const DecoderBuilder& decoder, const RopeOptions& options) {
  constexpr float kStopped = 1e30F;  // a divisor that leaves a pair where it is
  const uint64_t head = decoder.sizes.head;
  Rope rope = read_rope(decoder);
  const bool proportional = rope.type == "proportional";
  const double turning = proportional ? std::exchange(rope.fraction, 1) : 1;
  const float factor = proportional && rope.parameters.has("factor") ? rope.parameters.positive("factor") : 1;
  if (proportional) rope.type = "default";
  add_rope(decoder, rope, options);
  std::vector<float> divisors(static_cast<size_t>(turning * static_cast<double>(head) / 2), factor);
  divisors.resize(head / 2, kStopped);
  decoder.add("rope_freqs.weight", View::constant(std::move(divisors)));
}

}  // namespace togguf::families
