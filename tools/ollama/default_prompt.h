#pragma once

#include <string>
#include <string_view>

namespace togguf::tools {

// What a Jinja template tells the model in a chat that has no system message and no tools.
struct DefaultPrompt {
  bool exists = false;
  std::string text = {};  // empty where the template computes it, as from the date
};

// Reads the template without running it. `open` and `close` stand around a system turn of its format.
DefaultPrompt find_default_prompt(std::string_view jinja, std::string_view open, std::string_view close);

}  // namespace togguf::tools
