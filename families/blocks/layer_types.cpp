#include "families/blocks/layer_types.h"

#include <algorithm>

namespace togguf::families {
namespace {

constexpr uint32_t kShortestUsefulContext = 1024;

bool window_has_effect(const Config& config) {
  const auto window = config.get<uint32_t>("sliding_window", 0);
  return window != 0 && window < config.count("max_position_embeddings");
}

}  // namespace

std::vector<bool> periodic_layers(uint32_t layers, uint32_t period) {
  std::vector<bool> marked(layers);
  for (uint32_t i = 0; i < layers; ++i) marked[i] = period == 0 || (i + 1) % period != 0;
  return marked;
}

std::vector<bool> listed_layers(const DecoderBuilder& decoder, const Json& numbers, uint32_t first_number) {
  std::vector<bool> marked(decoder.layer_count());
  for (const Json& item : numbers.elements()) {
    const auto number = item.as<uint32_t>();
    if (number < first_number) throw item.error(fmt::format("is {}, but layers count from {}", number, first_number));
    // A model that was cut short keeps its lists.
    if (number - first_number < marked.size()) marked[number - first_number] = true;
  }
  return marked;
}

void declare_leading_dense_layers(const DecoderBuilder& decoder, const std::vector<bool>& dense, std::string_view key) {
  if (!std::is_sorted(dense.rbegin(), dense.rend())) {
    throw decoder.config().unsupported(key, "supports dense layers only before the sparse ones");
  }
  decoder.set_count("leading_dense_block_count", std::ranges::count(dense, true));
}

std::vector<bool> sliding_layers(const DecoderBuilder& decoder, uint32_t period) {
  if (!decoder.config().has("layer_types")) return periodic_layers(decoder.layer_count(), period);
  return decoder.marked_layers("layer_types", "sliding_attention", "full_attention");
}

std::string_view indexed_layer_type(const Config& config, std::initializer_list<std::string_view> older) {
  const auto types = config.get<std::vector<std::string>>("layer_types", {});
  const auto* const found = std::ranges::find_first_of(older, types);
  return found == older.end() ? "indexed_attention" : *found;
}

uint32_t period_of(const DecoderBuilder& decoder, const std::vector<bool>& marked) {
  const auto first_unmarked = std::ranges::find(marked, false);
  const uint32_t period = first_unmarked == marked.end() ? 0 : first_unmarked - marked.begin() + 1;
  if (marked != periodic_layers(decoder.layer_count(), period)) {
    throw decoder.config().unsupported("layer_types", "supports only full attention in every Nth layer");
  }
  return period;
}

void add_sliding_window(const DecoderBuilder& decoder, const std::vector<bool>& sliding, uint32_t usual_period) {
  const uint32_t period = period_of(decoder, sliding);
  if (period == 1) throw decoder.config().unsupported("layer_types", "needs a sliding layer in this family");
  // A bidirectional model has no cache, whose unused half is what stops llama.cpp.
  if (period == 0 && !decoder.config().flag("use_bidirectional_attention")) note_no_full_attention(decoder);
  decoder.set("attention.sliding_window", decoder.config().count("sliding_window"));
  // Ollama reads this key only as a list. llama.cpp reads it only as a number, and otherwise takes the usual period.
  const bool usual = sliding == periodic_layers(decoder.layer_count(), usual_period);
  decoder.set("attention.sliding_window_pattern", usual ? Value(sliding) : Value(period));
}

void list_sliding_layers(const DecoderBuilder& decoder, const std::vector<bool>& sliding) {
  const auto count = std::count(sliding.begin(), sliding.begin() + decoder.layer_count(), true);
  if (count == 0) {
    throw decoder.config().unsupported("layer_types", "needs a sliding layer in this family");
  }
  if (count == decoder.layer_count()) note_no_full_attention(decoder);
  decoder.set("attention.sliding_window", decoder.config().count("sliding_window"));
  decoder.set("attention.sliding_window_pattern", sliding);
}

void note_no_full_attention(const DecoderBuilder& decoder) {
  decoder.notice("runtime-cannot-run", "no layer of this model has full attention, so llama.cpp will not run the file");
}

void require_full_attention(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  if (!config.flag("use_sliding_window") || !window_has_effect(config)) return;
  const bool slides = config.has("layer_types") ? std::ranges::count(sliding_layers(decoder, 1), true) > 0
                                                : config.get<uint32_t>("max_window_layers", 0) < decoder.layer_count();
  if (slides) throw config.unsupported("use_sliding_window", "has no sliding window for this family");
}

void note_ignored_window(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  if (!window_has_effect(config)) return;
  const uint32_t window = config.count("sliding_window");
  if (window < kShortestUsefulContext) {
    throw config.unsupported("sliding_window", "has no sliding window for this family");
  }
  decoder.notice(
      "runtime-differs",
      fmt::format(
          "llama.cpp has no sliding window for this family, so it matches the source model only up to {0} tokens "
          "(sliding_window); run it with --ctx-size {0} or less",
          window));
}

}  // namespace togguf::families
