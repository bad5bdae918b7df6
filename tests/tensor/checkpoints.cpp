#include "tests/tensor/checkpoints.h"

#include <random>

#include "simd/floats.h"
#include "tensor/schemes/prequantized.h"
#include "tensor/source_tensor.h"
#include "tests/simd/targets.h"
#include "tests/support/view_values.h"

namespace togguf::test {
namespace {

// `twin` is the same view of a row-major source that holds `values`.
void expect_same_as_twin(const View& view, const View& twin, const std::vector<float>& values) {
  const Piece& piece = view.pieces().at(0);
  std::vector<float> expected(piece.size());
  for (uint64_t i = 0; i < piece.size(); ++i) expected[i] = values[twin.pieces().at(0).source_index(i)];

  std::mt19937_64 random(piece.size());
  for (int trial = 0; trial < 4; ++trial) {
    const uint64_t first = trial == 0 ? 0 : random() % piece.size();
    const uint64_t count = trial == 0 ? piece.size() : 1 + random() % (piece.size() - first);
    const LoadedPiece loaded(piece, first, first + count);
    on_every_target([&] {
      std::vector<float> out(count);
      loaded.reader().read(first, count, out.data());
      const auto wrong = std::mismatch(out.begin(), out.end(), expected.begin() + first, same_float);
      ASSERT_TRUE(wrong.first == out.end())
          << "weight " << wrong.second - expected.begin() << " of " << to_string(view.shape()) << ": " << *wrong.first
          << " for " << *wrong.second;
      if (!loaded.reader().gives_bf16()) return;
      std::vector<std::byte> spare(2 * count);
      std::vector<float> widened(count);
      simd::widen_bf16(loaded.reader().read_bf16(first, count, spare.data()), count, widened.data());
      ASSERT_TRUE(std::ranges::equal(widened, out, same_float)) << "as BF16, of " << to_string(view.shape());
    });
  }
}

}  // namespace

Views joined(const Scratch& scratch, const std::vector<Weight>& weights, std::string_view scheme) {
  const std::string config = scheme.empty() ? "{}" : fmt::format(R"({{"quantization_config": {}}})", scheme);
  return logical_tensors(write_safetensors(scratch / "model.safetensors", weights), Json::parse(config, "config.json"));
}

std::string compressed_scheme(std::string_view format, std::string_view settings) {
  return fmt::format(
      R"({{"quant_method": "compressed-tensors", "format": "{}", "config_groups": {{"a": {{"weights": {{{}}}}}}}}})",
      format, settings);
}

void expect_values_through_views(const View& view, const std::vector<float>& values) {
  ASSERT_EQ(element_count(view.shape()), values.size());
  const size_t last = view.shape().size() - 1;
  const uint64_t rows = matrix_rows(view.shape());
  const uint64_t columns = row_length(view.shape());
  const View twin = View::constant(values).reshape(view.shape());
  const auto check = [&](const auto& change) { expect_same_as_twin(change(view), change(twin), values); };
  const auto odd_columns = [&](const View& whole) {
    Shape pairs = whole.shape();
    pairs.back() /= 2;
    pairs.push_back(2);
    return whole.slice(last, 0, columns / 2 * 2).reshape(pairs).select(last + 1, 1);
  };
  check([](const View& whole) { return whole; });
  check([&](const View& whole) { return whole.transpose(last - 1, last); });
  check([&](const View& whole) { return whole.slice(last, 3, columns - 4).slice(last - 1, 1, rows - 1); });
  check(odd_columns);
  check([&](const View& whole) { return odd_columns(whole).transpose(last - 1, last); });
}

}  // namespace togguf::test
