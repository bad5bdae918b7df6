#pragma once

#include <string>
#include <vector>

#include "families/blocks/module.h"

namespace togguf::families {

// Whether config.json names a class that scores whole texts, as a cross-encoder's does.
bool classifies_sequences(const Checkpoint& source);

// The names of a classifier's outputs, in order.
std::vector<std::string> class_labels(const Checkpoint& source);

// Makes llama.cpp pool by rank, which gives a score for each label.
void declare_ranking(const ModuleBuilder& model, const std::vector<std::string>& labels);

struct ClassifierOptions {
  std::string_view dense;  // the layer before the activation
  bool dense_bias = true;
  std::string_view output = "classifier";
};

// Adds a head of two linear layers, which are named from the top of the checkpoint, and declares its labels.
void add_classifier(const Checkpoint& source, Model& model, uint64_t hidden, const ClassifierOptions& options);

}  // namespace togguf::families
