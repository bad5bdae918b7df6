#include "families/models/deepseek/engram.h"

#include <algorithm>
#include <functional>
#include <limits>

#include "families/blocks/numpy_random.h"
#include "families/blocks/stored_values.h"
#include "families/tokenizer/token_classes.h"

namespace togguf::families {
namespace {

// llama.cpp's limits, over all layers.
constexpr size_t kMaxEngramMultipliers = 8;
constexpr size_t kMaxEngramHeads = 64;

uint64_t prime_from(uint64_t number) {
  for (number = std::max<uint64_t>(number, 2);; ++number) {
    uint64_t divisor = 2;
    while (divisor * divisor <= number && number % divisor != 0) ++divisor;
    if (divisor * divisor > number) return number;
  }
}

// Tokens that differ only in case, accents or spaces hash alike. Returns the number of such classes.
uint32_t declare_engram_tokens(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  const Path file = decoder.folder() / "tokenizer.json";
  const std::vector<uint32_t> classes = read_token_classes(file);
  const uint32_t count = classes.empty() ? 0 : std::ranges::max(classes) + 1;
  if (count != config.count("engram_compressed_vocab_size")) {
    throw InputError(file,
                     "has {} tokens once case and accents are ignored, but engram_compressed_vocab_size is {}; the "
                     "n-gram tables need the tokenizer that they were trained with",
                     count, config.count("engram_compressed_vocab_size"));
  }
  const Json padding = config.at("engram_pad_token_id");
  if (padding.as<uint32_t>() >= classes.size()) throw padding.error("is no token");
  decoder.set("engram.token_map", classes);
  decoder.set("engram.pad_token_id", padding.as<uint32_t>());
  return count;
}

// One odd number for each token of an n-gram, so small that its product with a class fits 63 bits.
std::vector<uint64_t> engram_multipliers(const std::vector<uint32_t>& layers, uint32_t longest, uint32_t classes) {
  const uint64_t bound = std::numeric_limits<int64_t>::max() / classes / 2;
  std::vector<uint64_t> multipliers;
  for (const uint32_t layer : layers) {
    NumpyRandom random(10007 * layer);
    for (uint32_t i = 0; i < longest; ++i) multipliers.push_back(2 * random.below(bound) + 1);
  }
  return multipliers;
}

// The model weighs the stream and the looked-up key before it multiplies them. llama.cpp takes the weights' product.
View engram_gate(const Checkpoint& source, const Shape& shape) {
  std::vector<float> product = read_stored_weights(source.take("q_weight", shape));
  std::ranges::transform(product, read_stored_weights(source.take("k_weight", shape)), product.begin(),
                         std::multiplies());
  return View::constant(std::move(product)).reshape(shape);
}

}  // namespace

void add_engram(const DecoderBuilder& decoder, uint64_t streams) {
  const Config& config = decoder.config();
  const auto layers = config.get<std::vector<uint32_t>>("engram_layer_ids", {});
  if (layers.empty()) return;
  if (std::ranges::adjacent_find(layers, std::greater_equal()) != layers.end() ||
      layers.back() >= decoder.layer_count()) {
    throw config.at("engram_layer_ids").error("should name layers of the model in rising order");
  }
  const uint32_t longest = config.count_up_to({"engram_max_ngram_size"}, kMaxEngramMultipliers / layers.size());
  if (longest == 1) throw config.unsupported("engram_max_ngram_size", "needs at least 2");
  const uint32_t heads_per_length =
      config.count_up_to({"engram_n_heads"}, kMaxEngramHeads / layers.size() / (longest - 1));
  const uint64_t heads = uint64_t{heads_per_length} * (longest - 1);
  const uint64_t width = config.count("engram_head_dim");
  const uint64_t hidden = decoder.sizes.hidden;

  // Each head has the next prime for its number of rows. llama.cpp wants all heads of all layers in one table.
  std::vector<uint64_t> primes;
  std::vector<uint64_t> offsets;
  std::vector<View> tables;
  uint64_t rows = 0;
  for (const uint32_t index : layers) {
    const uint64_t first_row = rows;
    for (uint64_t head = 0; head < heads; ++head) {
      primes.push_back(prime_from(primes.empty() ? config.count("engram_vocab_size") : primes.back() + 1));
      offsets.push_back(rows);
      rows += primes.back();
    }
    if (!std::in_range<int32_t>(rows)) throw config.unsupported("engram_vocab_size", "supports 2^31 rows in all");
    const ModuleBuilder source = decoder.layer(index).part("engram");
    tables.push_back(source.take("embed.weight", {rows - first_row, width}));
    source.copy_weight("engram_kv", "wkv", {(streams + 1) * hidden, heads * width});
    source.add("engram_gate.weight", engram_gate(source, {streams, hidden}), TensorType::F32);
  }
  decoder.add("per_layer_token_embd.weight", View::concat(tables));

  decoder.set("ple.layers", layers);
  decoder.set("ple.ngram_size", longest);
  decoder.set("ple.heads_per_ngram", heads_per_length);
  decoder.set_count("embedding_length_per_layer_input", width);
  decoder.set("ple.layer_multipliers", engram_multipliers(layers, longest, declare_engram_tokens(decoder)));
  decoder.set("ple.head_offsets", offsets);
  decoder.set("ple.head_vocab_sizes", primes);
}

}  // namespace togguf::families
