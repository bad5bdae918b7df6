#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// 0 for what a layer lacks. With heads but no keys, its attention is one linear map.
struct DeciLayer {
  uint64_t heads = 0;
  uint64_t kv_heads = 0;
  uint64_t feed_forward = 0;
};

uint64_t deci_width(const Config& network, uint64_t hidden) {
  constexpr uint64_t kMultiple = 256;
  network.require_flag("replace_with_linear", false);
  if (network.flag("no_op")) return 0;
  if (network.has("intermediate_size")) return network.count("intermediate_size");
  network.positive("ffn_mult");
  const double width = 2 * network.get<double>("ffn_mult") * static_cast<double>(hidden) / 3;
  if (width < 1 || width > kMaxCount) throw network.at("ffn_mult").error("gives no usable width");
  return (static_cast<uint64_t>(width) + kMultiple - 1) / kMultiple * kMultiple;
}

uint64_t dividing_count(const Json& count, uint64_t heads) {
  if (heads % as_count(count) != 0) throw count.error("does not divide num_attention_heads");
  return as_count(count);
}

DeciLayer read_deci_block(const Json& block, const Sizes& sizes) {
  const Config attention(block.at("attention"));
  attention.require_unset("window_length");
  attention.require_unset("num_sink_tokens");
  DeciLayer layer = {.heads = attention.flag("no_op") ? 0 : sizes.heads,
                     .feed_forward = deci_width(Config(block.at("ffn")), sizes.hidden)};
  if (layer.heads != 0 && !attention.flag("replace_with_linear")) {
    layer.kv_heads = sizes.heads / dividing_count(attention.at("n_heads_in_group"), sizes.heads);
  }
  if (layer.heads != 0 && layer.feed_forward == 0) {
    throw block.error("has attention but no feed-forward network, and llama.cpp would skip both");
  }
  return layer;
}

std::vector<DeciLayer> read_deci_layers(const DecoderBuilder& decoder) {
  const Sizes& sizes = decoder.sizes;
  std::vector<DeciLayer> layers;
  if (!decoder.config().has("block_configs")) {
    for (const Json& count : decoder.per_layer("num_key_value_heads_per_layer")) {
      layers.push_back({sizes.heads, dividing_count(count, sizes.heads), decoder.config().count("intermediate_size")});
    }
    return layers;
  }
  for (const Json& block : decoder.per_layer("block_configs")) layers.push_back(read_deci_block(block, sizes));
  if (layers.front().heads == 0 || layers.back().feed_forward == 0) {
    throw decoder.config().unsupported("block_configs", "needs attention in the first layer and a network in the last");
  }
  return layers;
}

}  // namespace

// Llama, with each layer's parts narrowed or left out by a search.
void deci(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults =
      R"({"vocab_size": 32000, "max_position_embeddings": 2048, "rms_norm_eps": 1e-6, "rope_theta": 10000})";
  const DecoderBuilder decoder(source, model, "deci", {.defaults = kDefaults});
  const bool bias = decoder.config().flag("attention_bias");
  const std::vector<DeciLayer> shapes = read_deci_layers(decoder);
  const auto set_each = [&](std::string_view key, uint64_t DeciLayer::* size) {
    std::vector<int32_t> counts;
    counts.reserve(shapes.size());
    for (const DeciLayer& shape : shapes) counts.push_back(static_cast<int32_t>(shape.*size));
    decoder.set(key, counts);
  };
  set_each("attention.head_count", &DeciLayer::heads);
  set_each("attention.head_count_kv", &DeciLayer::kv_heads);
  set_each("feed_forward_length", &DeciLayer::feed_forward);
  add_rope(decoder, {.frequency_factors = true, .long_rope = true});
  add_embeddings(decoder);

  for (LayerBuilder layer : decoder.layers()) {
    const auto [heads, kv_heads, width] = shapes[layer.index];
    layer.sizes.kv_heads = kv_heads;
    if (heads != 0) layer.add_norm("attn_norm", "input_layernorm");
    if (kv_heads != 0) {
      add_attention(layer, {.interleave_rope = true, .qkv_bias = bias, .output_bias = bias});
    } else if (heads != 0) {
      layer.copy_weight("attn_output", "self_attn.linear_attn", {layer.sizes.hidden, layer.sizes.hidden});
    }
    if (width == 0) continue;
    layer.add_norm("ffn_norm", "post_attention_layernorm");
    add_feed_forward(layer, {.width = width, .bias = decoder.config().flag("mlp_bias")});
  }
}

const Registration kDeci = {
    Family{.name = "Llama-Nemotron Super and Ultra, DeciLM",
           .classes = {"DeciLMForCausalLM"},
           .model_types = {"nemotron-nas", "deci"},
           .architectures = {"deci"},
           .convert = deci,
           .uncompared = {"DeciLMForCausalLM"}},
    Architecture{.name = "deci",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer_rules = {{.given = "attn_norm", .one_of = {"attn_output"}},
                                             {.given = "ffn_norm", .one_of = {"ffn_down"}}},
                             .usual_blocks = false},
                 .tokenizer = {.rules_names = {{.usual = "llama-bpe", .own = "llama-bpe"}}},
                 .lora = LoraLimits{},
                 .ignores_scales = {"attn_output"},
                 .mix = {.layers_of_70b = 80}},
};

}  // namespace togguf::families
