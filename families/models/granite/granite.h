#pragma once

#include <optional>

#include "families/architecture.h"
#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"

namespace togguf::families {

// Granite is Llama with four multipliers, whose keys this writes.
DecoderBuilder granite_decoder(const Checkpoint& source, Model& model, std::string_view architecture);
void declare_granite_multipliers(const DecoderBuilder& decoder);
AttentionOptions granite_attention(const Config& config);
Architecture granite_record(std::string_view name);

// Routed experts, a shared network, or both. Alone, the shared network is an ordinary one to llama.cpp.
class GraniteExperts {
 public:
  // Writes the keys.
  GraniteExperts(const DecoderBuilder& decoder, uint32_t default_shared_width);

  // With `fused_shared`, the shared network's gate stays in one tensor with its up projection.
  void add_to(const LayerBuilder& layer, bool fused_shared = false) const;

 private:
  uint64_t shared_width_;
  std::optional<Experts> experts_;
};

}  // namespace togguf::families
