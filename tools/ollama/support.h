#pragma once

#include "base/error.h"
#include "families/model.h"

// Acts on what each architecture's record says of Ollama.
namespace togguf::tools {

// A projector sends a model to Ollama's copy of llama.cpp, which is older and lacks some architectures.
bool ollama_runs_projector(std::string_view architecture);

// Changes what Ollama would misread, in ways that leave llama.cpp's results the same.
void adapt_to_ollama(families::Model& model, Notices& notices);

// What else the model has in the store.
struct Companions {
  bool projector = false;
  bool adapter = false;
};

// Warns if Ollama does not load such a model, or gives other results than llama.cpp.
void warn_about_ollama(const Metadata& metadata, Companions companions, Notices& notices);

}  // namespace togguf::tools
