#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "pipeline/plan/plan.h"

namespace togguf::pipeline {

// One node's work: whole files, so that nodes never share one.
struct Share {
  std::vector<size_t> files;  // indices into the plan's, ascending
  uint64_t bytes_read = 0;
  uint64_t bytes_written = 0;
};

// Deals the files out to `count` parts, balanced by bytes read plus bytes written. Every node gets the same answer.
// A part may be left with nothing.
std::vector<Share> deal_files(const Plan& plan, size_t count);

// The weight files that the plan's `files` are made from, sorted.
std::vector<Path> shards_of(const Plan& plan, std::span<const size_t> files);

}  // namespace togguf::pipeline
