#include "families/lora/merge_factors.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "families/blocks/stored_values.h"
#include "tensor/plain_values.h"
#include "tensor/schemes/low_rank.h"

namespace togguf::families {
namespace {

// A module with its place, and its factors as [matrices, lines, rank].
struct PlacedModule {
  const AdaptedModule& module;
  std::string key;  // which the config's patterns match
  Place place;
  View down;
  View up;
  bool is_fused_parameter = false;

  bool fits(bool down_is_for_inputs) const {
    return down.size(0) == place.matrices.size() && (down_is_for_inputs ? down : up).size(1) == place.inputs() &&
           (down_is_for_inputs ? up : down).size(1) == place.outputs();
  }
};

std::vector<float> column_norms_of(const View& matrix) {
  constexpr uint64_t kWeightsAtOnce = 1 << 21;
  const uint64_t columns = matrix.size(1);
  const uint64_t step = divide_up(kWeightsAtOnce, columns);
  std::vector<double> squares(columns);
  for (uint64_t first = 0; first < matrix.size(0); first += step) {
    const std::vector<float> rows = read_stored_weights(matrix.slice(0, first, std::min(step, matrix.size(0) - first)));
    for (size_t row = 0; row < rows.size(); row += columns) {
      for (size_t i = 0; i < columns; ++i) squares[i] += double{rows[row + i]} * rows[row + i];
    }
  }
  std::vector<float> norms(columns);
  std::ranges::transform(squares, norms.begin(), [](double sum) { return static_cast<float>(std::sqrt(sum)); });
  return norms;
}

class FactorMerger {
 public:
  FactorMerger(const Adapter& adapter, double scale, std::string_view architecture, BasePlaces& places)
      : adapter_(adapter), scale_(scale), architecture_(architecture), places_(places) {}

  void merge(Notices& notices) {
    for (const AdaptedModule& module : adapter_.modules) {
      const auto placed = module.name.ends_with("experts") ? placed_module(module) : std::nullopt;
      if (placed && placed->is_fused_parameter && placed->fits(true) != placed->fits(false)) {
        down_is_for_inputs_ = placed->fits(true);
        break;
      }
    }
    size_t untrained = 0;
    for (const AdaptedModule& module : adapter_.modules) {
      if (const std::optional<PlacedModule> placed = placed_module(module)) {
        add_update(*placed);
      } else if (++untrained == adapter_.modules.size() ||
                 !is_all_zero(module.is_embedding ? module.down : module.up)) {
        throw adapter_.no_place_for(module.name);
      }
    }
    places_.commit();
    // PEFT wraps every module of a given name, and training on text leaves those of a vision tower at zero.
    if (untrained == 0) return;
    notices.push_back(
        {"adapter-modules-left-out",
         fmt::format("left out {} adapted modules that the base model lacks; their updates are zero", untrained)});
  }

 private:
  std::optional<PlacedModule> placed_module(const AdaptedModule& module) const {
    const std::string weight = module.name + ".weight";
    const View& down = module.down;
    const View& up = module.up;
    // A convolution's lora_B is [outputs, rank, 1...]. MLX stacks the factors of experts.
    const bool is_convolution =
        up.shape().size() > 2 && element_count(up.shape()) == up.size(0) * down.size(0) && up.size(1) == down.size(0);
    const size_t stack_axes = !is_convolution && down.shape().size() == 3 ? 1 : 0;
    std::optional<Place> place =
        is_convolution ? places_.find_flattened(weight) : places_.find(weight, up.size(stack_axes));
    if (!place) return placed_parameter(module);
    // GPT-2's layers are transformers' Conv1D. PEFT goes by that, whatever fan_in_fan_out says.
    if (module.is_embedding || (architecture_ == "gpt2" && module.name.find(".c_") != std::string::npos)) {
      place->inputs_first = true;
    }
    const std::string key = adapter_.config.targets_parameter(weight) ? weight : module.name;
    const uint64_t rank = adapter_.config.rank_of(key);
    const uint64_t matrices = stack_axes == 0 ? 1 : down.size(0);
    require_rank(down, down.size(stack_axes), rank);
    require_rank(up, up.size(stack_axes + 1), rank);
    return PlacedModule{
        .module = module,
        .key = key,
        .place = *std::move(place),
        .down = down.reshape({matrices, rank, element_count(down.shape()) / matrices / rank}).transpose(1, 2),
        .up = up.reshape({matrices, up.size(stack_axes), rank})};
  }

  // The factors of target_parameters have the name of the module alone, so their shapes say which one they adapt.
  // lora_A is [experts * rank, lines], but lora_B is [lines, rank * experts].
  std::optional<PlacedModule> placed_parameter(const AdaptedModule& module) const {
    std::vector<PlacedModule> fitting;
    std::optional<PlacedModule> misfit;
    // In the order in which transformers declares them, and so PEFT wraps them.
    for (const char* parameter : {"gate_up_proj", "gate_proj", "up_proj", "down_proj"}) {
      const std::string key = fmt::format("{}.{}", module.name, parameter);
      std::optional<Place> place = adapter_.config.targets_parameter(key) ? places_.find(key, 0) : std::nullopt;
      if (!place) continue;
      const uint64_t experts = place->matrices.size();
      const uint64_t rank = module.down.size(0) / experts;
      if (module.down.size(0) != rank * experts || module.up.size(1) != rank * experts) {
        throw module.down.mismatch(fmt::format("the base model has {} experts there", experts)).with(kWrongBase);
      }
      PlacedModule placed = {.module = module,
                             .key = key,
                             .place = *std::move(place),
                             .down = module.down.reshape({experts, rank, module.down.size(1)}).transpose(1, 2),
                             .up = module.up.reshape({module.up.size(0), rank, experts}).permute({2, 0, 1}),
                             .is_fused_parameter = true};
      if (placed.fits(true) || placed.fits(false)) {
        fitting.push_back(std::move(placed));
      } else {
        misfit.emplace(std::move(placed));
      }
    }
    if (fitting.empty() && misfit) throw wrong_shape(*misfit);
    if (fitting.empty()) return std::nullopt;
    const PlacedModule& placed = fitting[fitting.size() - 1 - std::min(module.depth, fitting.size() - 1)];
    require_rank(module.down, placed.down.size(2), adapter_.config.rank_of(placed.key));
    return placed;
  }

  static void require_rank(const View& factor, uint64_t found, uint64_t rank) {
    if (found != rank) throw factor.mismatch(fmt::format("{} implies a matrix of rank {}", kAdapterConfig, rank));
  }

  InputError wrong_shape(const PlacedModule& placed) const {
    const auto described = [](uint64_t matrices, uint64_t inputs, uint64_t outputs) {
      return fmt::format("{} inputs and {} outputs{}", inputs, outputs,
                         matrices > 1 ? fmt::format(" in each of {} experts", matrices) : "");
    };
    const Place& place = placed.place;
    const std::string ours = described(placed.down.size(0), placed.down.size(1), placed.up.size(1));
    const std::string theirs = described(place.matrices.size(), place.inputs(), place.outputs());
    return {kWrongBase, adapter_.folder, "has {} at {}, but the base model has {}", ours, placed.key, theirs};
  }

  // Before 0.19.1, PEFT took any stack for [experts, inputs, outputs]. Since then it takes it for the transpose,
  // unless transformers marks it otherwise, as it does gpt-oss's but not Llama 4's. The shapes of any stack that is not
  // square tell more surely.
  bool down_is_for_inputs(const PlacedModule& placed) const {
    if (!placed.is_fused_parameter) return true;
    if (down_is_for_inputs_) return *down_is_for_inputs_;
    if (architecture_ == "gpt-oss") return true;
    const std::vector<uint64_t> version = adapter_.config.peft_version();
    const bool is_llama4 = architecture_ == "llama4";
    if (version >= std::vector<uint64_t>{0, 19, 1}) return !is_llama4;
    // Qwen3-VL's stacks are transposed in memory only from transformers 5 on.
    if (version < std::vector<uint64_t>{0, 19} && (is_llama4 || !placed.place.inputs_first)) return is_llama4;
    throw InputError(adapter_.folder,
                     "nothing says which way round the update of the square {} goes; merge it with the PEFT that "
                     "trained it, and convert the result",
                     placed.key);
  }

  void add_update(const PlacedModule& placed) {
    const AdaptedModule& module = placed.module;
    const Place& place = placed.place;
    const bool for_inputs = down_is_for_inputs(placed);
    if (!placed.fits(for_inputs)) throw wrong_shape(placed);
    const bool down_is_for_rows = for_inputs == place.inputs_first;
    const auto scale = static_cast<float>(scale_ * adapter_.config.scaling_of(placed.key));
    for (size_t matrix = 0; matrix < place.matrices.size(); ++matrix) {
      LowRankUpdate update = {.of_rows = (down_is_for_rows ? placed.down : placed.up).select(0, matrix),
                              .of_columns = (down_is_for_rows ? placed.up : placed.down).select(0, matrix),
                              .scale = scale,
                              .magnitudes_of_rows = !place.inputs_first};
      if (module.magnitudes) {
        update.magnitudes = module.magnitudes->reshape({place.matrices.size(), place.outputs()}).select(0, matrix);
      }
      places_.change(place.matrices[matrix], place.columns, [&](const View& rows, uint64_t first) {
        // An embedding is too large for each job to measure its columns.
        if (module.is_embedding && update.magnitudes) {
          update.column_norms = column_norms_of(plus_low_rank(rows, {update.of_rows, update.of_columns, scale}));
        }
        return plus_low_rank(rows, update.rows(first, rows.size(0)));
      });
    }
    if (module.bias) add_bias(module.name + ".bias", *module.bias, scale);
  }

  void add_bias(const std::string& name, const View& bias, float scale) {
    const std::optional<std::string> tensor = places_.names().find(name);
    if (!tensor) throw InputError(adapter_.folder, "has a lora_bias, but the base model has no {} to add it to", name);
    const uint64_t count = element_count(bias.shape());
    places_.change({{.tensor = *tensor, .count = 1}}, count, [&](const View& row, uint64_t /*first*/) {
      return plus_low_rank(row, {View::filled({1, 1}, 1), bias.reshape({count, 1}), scale});
    });
  }

  const Adapter& adapter_;
  double scale_;
  std::string_view architecture_;
  BasePlaces& places_;
  std::optional<bool> down_is_for_inputs_;  // in the stacks of experts, if their shapes tell
};

}  // namespace

void merge_factors(const Adapter& adapter, double scale, std::string_view architecture, BasePlaces& places,
                   Notices& notices) {
  FactorMerger(adapter, scale, architecture, places).merge(notices);
}

}  // namespace togguf::families
