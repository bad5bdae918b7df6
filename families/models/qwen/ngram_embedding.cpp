#include "families/models/qwen/ngram_embedding.h"

#include <algorithm>
#include <climits>

#include "families/blocks/stored_values.h"

namespace togguf::families {
namespace {

// At 95 GiB it is stored in parts.
View take_ngram_table(const Checkpoint& source, const Config& config, uint64_t width) {
  const auto take = [&](const std::string& name) {
    const View part = source.take(name);
    return part.expect({part.size(0), width});
  };
  if (source.has("weight")) return take("weight");
  std::vector<View> parts;
  // The count is the config's word alone, so nothing is reserved for it.
  while (parts.size() < config.count("split_ngram_parts"))
    parts.push_back(take(fmt::format("shard_{}.weight", parts.size())));
  return View::concat(parts);
}

// Each head hashes an n-gram into a range of the table's rows. llama.cpp takes the constants as keys.
void declare_ngram_hash(const DecoderBuilder& decoder, const Checkpoint& source, uint64_t heads, uint64_t rows) {
  const auto read = [&](std::string_view name, uint64_t count) {
    return read_stored_integers(source.take_integers(name, {count}));
  };
  const std::vector<uint64_t> offsets = read("ngram_heads_offsets", heads);
  const std::vector<uint64_t> sizes = read("ngram_heads_vocab_sizes", heads);
  const uint64_t limit = std::min<uint64_t>(rows, INT_MAX);
  for (size_t head = 0; head < heads; ++head) {
    if (offsets[head] > limit || sizes[head] > limit - offsets[head]) {
      throw InputError(source.folder(), "{} reaches past row {} of the n-gram table",
                       source.full_name("ngram_heads_vocab_sizes"), limit);
    }
  }
  if (std::ranges::count(sizes, 0) > 0) {
    source.notice("runtime-cannot-run", "a head of the n-gram table has no rows, so llama.cpp will not load the file");
  }
  decoder.set("ple.layer_multipliers", read("layer_multipliers", decoder.config().count("ngram_size")));
  decoder.set("ple.head_offsets", offsets);
  decoder.set("ple.head_vocab_sizes", sizes);

  // An n-gram stops at the first of the tokens that end a text, and an image counts as its placeholder.
  const Json eos = decoder.config().at("eos_token_id");
  decoder.set("ple.eos_token_id", (eos.is_array() && eos.size() > 0 ? eos.elements()[0] : eos).as<uint32_t>());
  if (const Json& outer = source.config(); outer.has("text_config")) {
    decoder.set("ple.image_token_id", outer.get<uint32_t>("image_token_id", 248056));
  }
}

}  // namespace

void add_ngram_embedding(const DecoderBuilder& decoder, const DeltaNet& mixers, uint64_t streams) {
  // llama.cpp's limits.
  constexpr uint32_t kLongestNgram = 8;
  constexpr uint32_t kMostHeads = 64;
  const Config& config = decoder.config();
  const auto numbers = config.get<std::vector<uint32_t>>("ple_layer_ids", {});  // counted from 1
  if (numbers.empty()) return;
  const uint32_t index = numbers[0] - 1;
  if (numbers.size() > 1 || !mixers.is_linear(index)) {
    throw config.unsupported("ple_layer_ids", "takes one layer, of linear attention");
  }
  const uint64_t hidden = decoder.sizes.hidden;
  const uint32_t ngram = config.count_up_to({"ngram_size"}, kLongestNgram);
  const uint64_t heads = uint64_t{ngram - 1} * config.count("heads_per_ngram");
  const uint32_t kernel = config.count("ple_conv_kernel_size");
  config.require_number("ple_embed_dim", static_cast<double>(hidden));
  if (heads == 0 || heads > kMostHeads || hidden % heads != 0) {
    throw config.unsupported("heads_per_ngram",
                             fmt::format("needs from 1 to {} heads in all, which divide hidden_size", kMostHeads));
  }
  decoder.set("ple.layers", std::vector{static_cast<int32_t>(index)});
  decoder.set("ple.ngram_size", ngram);
  decoder.set("ple.heads_per_ngram", config.count("heads_per_ngram"));
  decoder.set("ple.conv_kernel", kernel);
  decoder.set_count("embedding_length_per_layer_input", hidden / heads);

  const LayerBuilder layer = decoder.layer(index, decoder.layer(index).under("ple"));
  const View table = take_ngram_table(layer.under("ple_embedding.ngram_embedding"), config, hidden / heads);
  declare_ngram_hash(decoder, layer.under("ple_embedding"), heads, table.size(0));
  decoder.add("per_layer_token_embd.weight", table);
  layer.copy_weight("ple_key", "key_proj", {streams * hidden, hidden});
  layer.copy_weight("ple_value", "value_proj", {hidden, hidden});
  for (const std::string name : {"norm_key", "norm_query", "norm_conv"}) {
    layer.add_norm("ple_" + name, name, {streams * hidden});
  }
  layer.add("ple_conv1d.weight", layer.take_depthwise("conv1d", streams * hidden, kernel), TensorType::F32);
}

}  // namespace togguf::families
