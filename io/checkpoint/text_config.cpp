#include "io/checkpoint/text_config.h"

namespace togguf::io {

Json text_config_of(const Json& config) {
  return config.find({"text_config", "llm_config", "language_config"}).value_or(config);
}

}  // namespace togguf::io
