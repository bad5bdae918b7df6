#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "families/lora/lora_config.h"

namespace togguf::families {

// Modules and tensors have the names that transformers gives them in memory, without PEFT's wrappers.

struct AdaptedModule {
  std::string name;
  // PEFT wraps a module once for each adapted parameter. This counts the wrappers around this one.
  size_t depth = 0;
  bool is_embedding = false;
  View down;  // lora_A
  View up;    // lora_B
  std::optional<View> bias = {};
  std::optional<View> magnitudes = {};
};

// trainable_token_indices, and the rows that replace those tokens'.
struct TokenRows {
  std::vector<uint32_t> tokens;
  View rows;
};

// What an adapter's tensors are.
struct Adapter {
  Path folder;
  LoraConfig config;
  std::vector<AdaptedModule> modules = {};
  // Whole tensors: modules_to_save, biases, and the copies of the vocabulary that PEFT adds.
  Checkpoint::Tensors saved = {};
  std::map<std::string, TokenRows> token_rows = {};  // by the name of their tensor

  // For a module or tensor of which the base has no twin.
  InputError no_place_for(std::string_view name) const;
};

Adapter read_adapter(const Path& folder, AdapterUse use);

// Refuses a whole model's tensors if LoRA's factors are among them.
void refuse_unmerged_factors(const Path& folder, const Checkpoint::Tensors& tensors);

}  // namespace togguf::families
