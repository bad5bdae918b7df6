#pragma once

#include <span>

#include "base/metadata.h"
#include "families/checkpoint.h"
#include "togguf/options.h"

namespace togguf::families {

// A checkpoint before its family runs.
struct MergeTarget {
  Path folder;
  const Metadata& keys;  // which name the architecture
  Json config;
  Checkpoint::Tensors tensors;
};

// Makes the tensors those of the model with each adapter merged in turn, and the config follow their vocabulary.
// Refuses an adapter of which anything would be left over.
void merge_adapters(std::span<const LoraMerge> merges, MergeTarget& target, Notices& notices);

}  // namespace togguf::families
