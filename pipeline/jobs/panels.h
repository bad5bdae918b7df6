#pragma once

#include <cstdint>

#include "pipeline/jobs/jobs.h"

// A row of a transposed matrix takes one weight from each of thousands of pages. So such a strip is read in panels: a
// few blocks' width of all its rows, which is a short stretch of few pages, and stays in the cache until it is
// quantized.
namespace togguf::pipeline {

inline constexpr uint64_t kPanelWidth = 256;  // a multiple of every type's block
// What a strip should have, for the stretches to be long.
inline constexpr uint64_t kPanelRows = 256;

// Whether the task's rows run across its source's, and are evenly spaced.
bool reads_in_panels(const Task& task);

// Columns from `column` on of the strip's rows, as a matrix of their own. Needs reads_in_panels().
Piece panel_of(const Strip& strip, uint64_t column);

}  // namespace togguf::pipeline
