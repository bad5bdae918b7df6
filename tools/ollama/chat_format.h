#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/metadata.h"

namespace togguf::tools {

// What stands in for a model's Jinja template, which Ollama 0.24 ignores: a Go template or a built-in renderer.
struct ChatFormat {
  std::string name;
  std::string go_template;
  std::string renderer;
  std::string parser;
  std::vector<std::string> stops;
};

// Recognizes the format by the markers in tokenizer.chat_template.
std::optional<ChatFormat> recognize_chat_format(const Metadata& metadata);

}  // namespace togguf::tools
