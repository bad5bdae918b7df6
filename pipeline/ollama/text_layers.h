#pragma once

#include "pipeline/ollama/weight_layers.h"

namespace togguf::pipeline {

// Everything of a model but its new weights.
struct TextLayers {
  std::string config;
  std::vector<std::pair<std::string, std::string>> texts;  // each layer's kind and bytes
  std::vector<io::OllamaLayer> inherited;
  std::string chat_format;  // the one that was supplied, if any
};

// The Modelfile outranks the model that it is FROM, which outranks what the GGUF's metadata suggests.
TextLayers compose_text_layers(const io::Modelfile& modelfile, const WeightPlans& weights, const io::OllamaStore& store,
                               Notices& notices);

}  // namespace togguf::pipeline
