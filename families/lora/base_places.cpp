#include "families/lora/base_places.h"

#include <re2/re2.h>

#include <utility>

#include "tensor/schemes/prequantized.h"

namespace togguf::families {
namespace {

// "up_proj" of ".layers.0.mlp.up_proj."
std::string_view leaf_of(std::string_view spelling) {
  spelling.remove_suffix(1);
  return spelling.substr(spelling.rfind('.') + 1);
}

std::string sibling_of(std::string_view spelling, std::string_view leaf) {
  return fmt::format("{}{}.", spelling.substr(0, spelling.size() - leaf_of(spelling).size() - 1), leaf);
}

View as_rows(const View& tensor, uint64_t columns) {
  return tensor.reshape({element_count(tensor.shape()) / columns, columns});
}

// Swaps the two axes that the rows make, when there are `outer` along the first.
View regrouped(const View& rows, uint64_t outer) {
  return rows.reshape({outer, rows.size(0) / outer, rows.size(1)}).transpose(0, 1).reshape(rows.shape());
}

}  // namespace

std::optional<Place> BasePlaces::find(std::string_view name, uint64_t outputs) const {
  const std::string spelling = common_spelling(name);
  std::optional<Place> place = stored_whole(spelling);
  if (!place && tensors_.contains(name)) place = whole(std::string(name));
  if (!place) place = stored_by_expert(spelling);
  if (!place) place = stored_in_halves(spelling);
  if (!place) place = half_of_fused(spelling);
  if (!place) place = one_of_stack(spelling);
  if (!place) place = third_of_fused(spelling, outputs);
  return place;
}

std::optional<Place> BasePlaces::find_flattened(std::string_view name) const {
  const std::optional<std::string> tensor = names_.find(name);
  if (!tensor) return std::nullopt;
  const Place stack = whole(*tensor);
  const uint64_t rows = tensors_.at(*tensor).size(0);
  return Place{.rows = rows,
               .columns = stack.matrices.size() * stack.rows * stack.columns / rows,
               .matrices = {{{.tensor = *tensor, .count = rows}}}};
}

Place BasePlaces::whole(const std::string& tensor) const {
  const View& view = tensors_.at(tensor);
  const Shape& shape = view.shape();
  if (shape.size() < 2 || element_count(shape) == 0) throw view.mismatch("an adapter takes it for a matrix");
  require_weights(view);
  Place place = {.rows = matrix_rows(shape), .columns = row_length(shape)};
  for (uint64_t first = 0; first < element_count(shape) / place.columns; first += place.rows) {
    place.matrices.push_back({{tensor, first, place.rows, tensor.ends_with(".w13_weight")}});
  }
  return place;
}

std::optional<Place> BasePlaces::stored_whole(const std::string& spelling) const {
  const std::optional<std::string> tensor = names_.find_spelled(spelling);
  if (!tensor) return std::nullopt;
  Place place = whole(*tensor);
  if (tensors_.at(*tensor).shape().size() != 3) return place;
  // Some releases store [expert, in, out]. Gate and up together are twice as wide as down, so the shapes tell.
  const auto up = names_.find_spelled(sibling_of(spelling, "gate_up_proj"));
  const auto down = names_.find_spelled(sibling_of(spelling, "down_proj"));
  if (up && down && (tensor == up || tensor == down)) {
    const View& fused = tensors_.at(*up);
    place.inputs_first = fused.size(1) == tensors_.at(*down).size(2) && fused.size(2) == 2 * tensors_.at(*down).size(1);
  }
  return place;
}

std::optional<Place> BasePlaces::stored_by_expert(const std::string& spelling) const {
  std::optional<Place> stack;
  for (size_t expert = 0;; ++expert) {
    const auto tensor = names_.find_spelled(sibling_of(spelling, fmt::format("{}.{}", expert, leaf_of(spelling))));
    if (!tensor) return stack;
    Place one = whole(*tensor);
    if (!stack) {
      stack = std::move(one);
    } else {
      tensors_.at(*tensor).expect({stack->rows, stack->columns});
      stack->matrices.push_back(std::move(one.matrices[0]));
    }
  }
}

std::optional<Place> BasePlaces::stored_in_halves(const std::string& spelling) const {
  if (leaf_of(spelling) != "gate_up_proj") return std::nullopt;
  const auto half = [&](std::string_view leaf) {
    std::optional<Place> place = stored_whole(sibling_of(spelling, leaf));
    return place ? place : stored_by_expert(sibling_of(spelling, leaf));
  };
  std::optional<Place> both = half("gate_proj");
  const std::optional<Place> up = half("up_proj");
  if (!both || !up || both->columns != up->columns || both->matrices.size() != up->matrices.size()) return std::nullopt;
  both->rows += up->rows;
  for (size_t i = 0; i < up->matrices.size(); ++i) both->matrices[i].push_back(up->matrices[i][0]);
  return both;
}

std::optional<Place> BasePlaces::half_of_fused(const std::string& spelling) const {
  const std::string_view leaf = leaf_of(spelling);
  if (leaf != "gate_proj" && leaf != "up_proj") return std::nullopt;
  std::optional<Place> place = stored_whole(sibling_of(spelling, "gate_up_proj"));
  if (!place || place->inputs_first || place->matrices[0][0].is_interleaved) return std::nullopt;
  place->rows /= 2;
  for (std::vector<RowRange>& matrix : place->matrices) {
    matrix[0].count = place->rows;
    if (leaf == "up_proj") matrix[0].first += place->rows;
  }
  return place;
}

// Unsloth gives each of gpt-oss's experts a module, as in "experts.down_projs.3".
std::optional<Place> BasePlaces::one_of_stack(const std::string& spelling) const {
  static const RE2 number_first(R"((.*\.experts\.)(\d+)\.(\w+)\.)");
  static const RE2 number_last(R"((.*\.experts\.)(\w+)s\.(\d+)\.)");
  std::string module;
  std::string leaf;
  uint64_t expert = 0;
  if (!RE2::FullMatch(spelling, number_first, &module, &expert, &leaf) &&
      !RE2::FullMatch(spelling, number_last, &module, &leaf, &expert)) {
    return std::nullopt;
  }
  const std::string of_stack = module + leaf + ".";
  std::optional<Place> place = stored_whole(of_stack);
  if (!place) place = half_of_fused(of_stack);
  if (!place || expert >= place->matrices.size()) return std::nullopt;
  place->matrices = {place->matrices[expert]};
  return place;
}

std::optional<Place> BasePlaces::third_of_fused(const std::string& spelling, uint64_t outputs) const {
  const std::string_view leaf = leaf_of(spelling);
  if (leaf != "q_proj" && leaf != "k_proj" && leaf != "v_proj") return std::nullopt;
  std::optional<Place> place = stored_whole(sibling_of(spelling, "query_key_value"));
  if (!place || (leaf == "q_proj" ? 1 : 3) * outputs > place->rows) return std::nullopt;
  RowRange& range = place->matrices[0][0];
  range.first = leaf == "q_proj" ? 0 : place->rows - (leaf == "k_proj" ? 2 : 1) * outputs;
  range.count = place->rows = outputs;
  return place;
}

void BasePlaces::change(const std::vector<RowRange>& matrix, uint64_t columns,
                        const std::function<View(const View& rows, uint64_t first)>& changed) {
  uint64_t first = 0;
  for (const RowRange& range : matrix) {
    const View& tensor = tensors_.at(range.tensor);
    const View rows = as_rows(tensor, columns).slice(0, range.first, range.count);
    View part =
        range.is_interleaved ? regrouped(changed(regrouped(rows, range.count / 2), first), 2) : changed(rows, first);
    if (!changes_[range.tensor].emplace(range.first, std::move(part)).second) {
      throw tensor.mismatch("the adapter adapts it twice");
    }
    first += range.count;
  }
}

void BasePlaces::commit() {
  for (const auto& [name, changed] : std::exchange(changes_, {})) {
    View& tensor = tensors_.at(name);
    const View rows = as_rows(tensor, changed.begin()->second.size(1));
    std::vector<View> parts;
    uint64_t done = 0;
    for (const auto& [first, part] : changed) {
      if (first < done) throw tensor.mismatch("the adapter adapts it twice");
      if (first > done) parts.push_back(rows.slice(0, done, first - done));
      parts.push_back(part);
      done = first + part.size(0);
    }
    if (done < rows.size(0)) parts.push_back(rows.slice(0, done, rows.size(0) - done));
    tensor = View::concat(parts).reshape(tensor.shape());
  }
}

}  // namespace togguf::families
