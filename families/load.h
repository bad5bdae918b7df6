#pragma once

#include <optional>
#include <string>
#include <vector>

#include "families/model.h"
#include "togguf/options.h"

namespace togguf::families {

struct LoadOptions {
  std::optional<std::string> pre_tokenizer;  // --pre-tokenizer
  std::optional<Path> base;                  // --base: the model that a LoRA adapter was trained on
  bool projector = false;                    // --mmproj
  bool prediction_layers = false;            // --prediction-layers
  std::vector<LoraMerge> loras;              // --lora
};

struct LoadedSource {
  Model model;
  std::optional<Model> projector;
  Notices notices;
};

// Reads a checkpoint folder's headers, config and tokenizer, and runs its family. Every source tensor has been taken
// or dropped by name, and every shape checked against the config.
LoadedSource load_checkpoint(const Path& folder, const LoadOptions& options);

}  // namespace togguf::families
