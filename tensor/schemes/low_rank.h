#pragma once

#include <optional>
#include <vector>

#include "tensor/view.h"

namespace togguf {

// scale * of_rows * transpose(of_columns)
struct LowRankUpdate {
  View of_rows;     // [rows, rank]
  View of_columns;  // [columns, rank]
  float scale = 1;
  // DoRA: the length to which each row of the sum is then brought, or each column.
  std::optional<View> magnitudes = {};
  bool magnitudes_of_rows = true;
  // The lengths that the sum's columns have, if they are known. Measuring one takes the whole matrix.
  std::vector<float> column_norms = {};

  // The share of these rows.
  LowRankUpdate rows(uint64_t first, uint64_t count) const;
};

// The matrix may be in any encoding, transposed, or joined from whole rows. Like any view, the sum reads nothing until
// it is written.
View plus_low_rank(const View& matrix, const LowRankUpdate& update);

}  // namespace togguf
