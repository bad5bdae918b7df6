#pragma once

#include <vector>

#include "families/blocks/module.h"
#include "families/config.h"

namespace togguf::families {

// A model of BERT's kind, whose blocks normalize after each half. The constructor writes the architecture, the sizes
// and the epsilon, and adds the embedding of token types.
class EncoderBuilder : public ModuleBuilder {
 public:
  // `source` is the whole checkpoint. The heads that a model was pretrained with are dropped.
  EncoderBuilder(const Checkpoint& source, Model& model, std::string_view architecture, const Config& config);

  // The blocks in `list`.N, which add under "blk.N".
  std::vector<ModuleBuilder> layers(std::string_view list) const { return numbered("blk", list, layer_count_); }
  // Adds a layer norm of `place`, which the oldest checkpoints store as gamma and beta.
  void add_norm(const ModuleBuilder& place, std::string_view name, std::string_view source_name) const;

  uint64_t hidden;
  uint64_t heads;
  uint64_t feed_forward;

 private:
  uint32_t layer_count_;
};

}  // namespace togguf::families
