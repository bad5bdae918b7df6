#pragma once

#include "tools/ollama/weight_layers.h"

namespace togguf::tools {

// Everything of a model but its new weights.
struct TextLayers {
  std::string config;
  std::vector<std::pair<std::string, std::string>> texts;  // each layer's kind and bytes
  std::vector<OllamaLayer> inherited;
  std::string chat_format;  // the one that was supplied, if any
};

// The Modelfile outranks the model that it is FROM, which outranks what the GGUF's metadata suggests.
TextLayers compose_text_layers(const Modelfile& modelfile, const WeightPlans& weights, const OllamaStore& store,
                               OllamaRelease release, Notices& notices);

}  // namespace togguf::tools
