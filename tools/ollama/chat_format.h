#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/metadata.h"
#include "tools/ollama/default_prompt.h"

namespace togguf::tools {

// What stands in for a model's Jinja template, which Ollama ignores before 0.30: a Go template or a built-in renderer.
struct ChatFormat {
  std::string name;
  std::string go_template;
  std::string renderer;
  std::string parser;
  std::vector<std::string> stops;
  DefaultPrompt default_prompt = {};  // the Jinja template's, if the stand-in lacks it
  bool loses_tools = false;
};

// Recognizes the format by the markers in tokenizer.chat_template.
std::optional<ChatFormat> recognize_chat_format(const Metadata& metadata);

}  // namespace togguf::tools
