#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace togguf::families {

// What an id such as "acme/Tiny-Llama-1.1B-Chat-v2" says. Parts that it lacks are empty.
struct ModelName {
  std::string organization;  // Acme
  std::string name;          // Tiny Llama 1.1B Chat v2
  std::string basename;      // Tiny-Llama
  std::string size_label;    // 1.1B
  std::string finetune;      // Chat
  std::string version;       // v2
};

// `parameters` tells a size from a context length such as "128K"; it is 0 if unknown.
ModelName parse_model_name(std::string_view id, uint64_t parameters);

}  // namespace togguf::families
