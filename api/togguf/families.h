#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "togguf/error.h"

namespace togguf {

struct ModelFamily {
  std::string name;
  std::string kind;                        // "dense", "moe", "vision", "audio" or "embedding"
  std::vector<std::string> architectures;  // config.json's
  std::vector<std::string> model_types;    // for a config that names no architecture
  std::string gguf_architecture;           // the usual one
  std::vector<std::string> gguf_architectures;
  uint32_t oldest_llama_cpp = 0;        // the oldest build that is known to run its files; older ones may too
  std::vector<std::string> uncompared;  // those of `architectures` that were not compared with transformers
};

// By kind, then by name.
TOGGUF_API std::vector<ModelFamily> list_families();
TOGGUF_API std::string to_json(const std::vector<ModelFamily>& families);

}  // namespace togguf
