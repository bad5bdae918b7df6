#pragma once

#include <span>
#include <utility>

#include "pipeline/plan/plan.h"

// What is looked at before anything is written.
namespace togguf::pipeline {

// Refuses if the files, with the bytes that each still needs, do not fit their file systems.
void require_space(std::span<const std::pair<Path, uint64_t>> files);
bool has_space(std::span<const std::pair<Path, uint64_t>> files);

}  // namespace togguf::pipeline
