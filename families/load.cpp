#include "families/load.h"

#include <algorithm>

#include "families/prequantized.h"
#include "families/registry.h"
#include "families/tokenizer/tokenizer.h"
#include "io/weights.h"

namespace togguf::families {
namespace {

std::optional<uint32_t> embedding_rows(const Model& model) {
  const auto embedding = std::ranges::find(model.tensors, "token_embd.weight", &ModelTensor::name);
  if (embedding == model.tensors.end()) return std::nullopt;
  return static_cast<uint32_t>(embedding->view.size(0));
}

}  // namespace

LoadedSource load_checkpoint(const Path& folder, const LoadOptions& options) {
  const io::Json config = io::Json::load(folder / "config.json");
  const Family& family = find_family(config);

  LoadedSource loaded;
  Model& model = loaded.model;
  model.metadata.set("general.architecture", family.gguf_architecture);
  model.metadata.set("general.type", "model");
  {
    // Ends before the tokenizer is read, so that the two never take memory together.
    const Checkpoint source(folder, config, logical_tensors(io::read_weights(folder), config), loaded.notices);
    family.convert(source, model);
    source.require_all_used(family.name);
  }
  add_tokenizer({folder, config, embedding_rows(model), options.pre_tokenizer}, model.metadata, loaded.notices);
  return loaded;
}

}  // namespace togguf::families
