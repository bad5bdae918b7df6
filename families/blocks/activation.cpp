#include "families/blocks/activation.h"

namespace togguf::families {

bool runs_as_gelu(const Checkpoint& source, std::string_view activation) {
  if (activation != "gelu") {
    return activation == "gelu_pytorch_tanh" || activation == "gelu_new" || activation == "gelu_fast";
  }
  source.notice("runtime-differs",
                "llama.cpp computes this model's GELU in the tanh form, which is within 0.0005 of the exact one");
  return true;
}

void require_gelu(const Checkpoint& source, const Config& config, std::string_view key) {
  if (config.has(key) && !runs_as_gelu(source, config.get<std::string_view>(key))) {
    throw config.unsupported(key, "supports only GELU for this family");
  }
}

}  // namespace togguf::families
