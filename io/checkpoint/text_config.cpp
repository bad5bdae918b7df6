#include "io/checkpoint/text_config.h"

namespace togguf::io {

Json text_config_of(const Json& config) {
  // Qwen's Omni models wrap a whole multimodal model, the "thinker".
  const Json whole = config.find("thinker_config").value_or(config);
  return whole.find({"text_config", "llm_config", "language_config"}).value_or(whole);
}

}  // namespace togguf::io
