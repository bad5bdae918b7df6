#pragma once

#include <span>

#include "base/error.h"
#include "families/model.h"
#include "tools/ollama/release.h"

// Acts on what each architecture's record says of Ollama.
namespace togguf::tools {

// Before 0.30, a projector sends a model to Ollama's copy of llama.cpp, which is older and lacks some architectures.
bool ollama_runs_projector(std::string_view architecture, OllamaRelease release);

// Whether a key is there a second time, under the name that Ollama's own engine read. From 0.30 on, such a name marks
// the file as one of Ollama's old ones, which it then repairs: an unscaled Gemma 3 gets its RoPE scaled by 8.
bool has_keys_of_old_ollama(const Metadata& metadata);

// Changes what the release would misread, in ways that leave llama.cpp's results the same.
void adapt_to_ollama(families::Model& model, OllamaRelease release, Notices& notices);

// What else the model has in the store.
struct Companions {
  bool projector = false;
  bool adapter = false;
};

// Warns if the release does not load such a model, or gives other results than llama.cpp.
void warn_about_ollama(const Metadata& metadata, std::span<const TensorType> types, Companions companions,
                       OllamaRelease release, Notices& notices);

}  // namespace togguf::tools
