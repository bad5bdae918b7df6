#include "io/checkpoint/safetensors_writer.h"

#include <nlohmann/json.hpp>

namespace togguf::io {

std::string encode_safetensors_header(std::span<const SafetensorsEntry> entries) {
  std::string text = R"({"__metadata__":{"format":"pt"})";
  uint64_t offset = 0;
  for (const SafetensorsEntry& entry : entries) {
    text += fmt::format(R"(,{}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", nlohmann::json(entry.name).dump(),
                        name_of(entry.dtype), to_string(entry.shape), offset, offset + entry.bytes());
    offset += entry.bytes();
  }
  text += '}';
  const uint64_t size = round_up(text.size(), 8);
  text.resize(size, ' ');
  return text.insert(0, reinterpret_cast<const char*>(&size), sizeof size);
}

}  // namespace togguf::io
