#include "pipeline/jobs/panels.h"

#include <algorithm>

#include "tensor/source_tensor.h"

namespace togguf::pipeline {

bool reads_in_panels(const Task& task) {
  const std::vector<Axis>& axes = task.piece->axes;
  const Shape& shape = task.view->shape();
  const uint64_t length = row_length(shape);
  const Encoding& encoding = task.piece->source->encoding;
  // These have ways of their own to read columns.
  if (std::holds_alternative<GptqEncoding>(encoding) || std::holds_alternative<AwqEncoding>(encoding) ||
      std::holds_alternative<MergedEncoding>(encoding)) {
    return false;
  }
  if (axes.size() < 2 || axes.back().stride <= 1 || axes.back().size != length || length <= kPanelWidth) return false;
  // A strip stays within one matrix, and so within one run of the rows' axis.
  const uint64_t matrix = length * matrix_rows(shape);
  return axes[axes.size() - 2].size % matrix_rows(shape) == 0 && (task.position - task.first) % matrix == 0 &&
         task.first % length == 0 && task.count % length == 0;
}

Piece panel_of(const Strip& strip, uint64_t column) {
  const Piece& whole = *strip.task.piece;
  const Axis& run = whole.axes.back();
  const Axis& rows = whole.axes[whole.axes.size() - 2];
  return {.source = whole.source,
          .offset = whole.source_index(strip.task.first + strip.offset + column),
          .axes = {{strip.count / run.size, rows.stride}, {std::min(kPanelWidth, run.size - column), run.stride}},
          .steps = whole.steps};
}

}  // namespace togguf::pipeline
