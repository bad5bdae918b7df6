#include "families/models/gemma/gemma_parts.h"

#include <cmath>

#include "families/blocks/feed_forward.h"
#include "families/blocks/rope.h"

namespace togguf::families {

void add_gemma_block(const LayerBuilder& layer, const AttentionOptions& attention) {
  layer.add_norm("attn_norm", "input_layernorm");
  add_attention(layer, attention);
  layer.add_norm("post_attention_norm", "post_attention_layernorm");
  layer.add_norm("ffn_norm", "pre_feedforward_layernorm");
  add_feed_forward(layer);
  layer.add_norm("post_ffw_norm", "post_feedforward_layernorm");
}

float gemma_query_scale(const DecoderBuilder& decoder, std::optional<uint32_t> layers_of_27b) {
  const Sizes& sizes = decoder.sizes;
  const uint64_t assumed = decoder.layer_count() == layers_of_27b ? sizes.hidden / sizes.heads : sizes.head;
  return std::sqrt(static_cast<float>(assumed) / decoder.config().positive("query_pre_attn_scalar"));
}

void require_plain_gemma_attention(const Config& config) {
  config.require_flag("attention_bias", false);
  // "vision" concerns the tokens of images alone.
  const std::optional<Json> both_ways = config.find("use_bidirectional_attention");
  if (both_ways && (both_ways->is_string() ? both_ways->as<std::string_view>() != "vision" : both_ways->as<bool>())) {
    throw config.unsupported("use_bidirectional_attention", "attends only backwards in this family");
  }
}

void add_gemma_sliding_rope(const DecoderBuilder& decoder) {
  add_sliding_rope(decoder, read_sliding_rope(decoder).value());
  const Metadata& metadata = decoder.model().metadata;
  if (metadata.has(metadata.architecture() + ".rope.scaling.attn_factor")) {
    throw InputError(
        decoder.config().json().file(),
        "YaRN's attention_factor is not the usual one, and llama.cpp would apply it to the sliding layers too");
  }
}

void add_per_layer_embeddings(const DecoderBuilder& decoder, uint64_t width) {
  const uint64_t all_layers = width * decoder.layer_count();
  const uint64_t rows = decoder.config().count("vocab_size_per_layer_input");
  if (rows > decoder.sizes.vocabulary)
    throw decoder.config().unsupported("vocab_size_per_layer_input", "needs at most vocab_size");
  // The tokens past the table's end stand for images and audio.
  decoder.add("per_layer_token_embd.weight",
              View::concat({decoder.take("embed_tokens_per_layer.weight", {rows, all_layers}),
                            View::filled({decoder.sizes.vocabulary - rows, all_layers}, 0)}));
  decoder.copy_weight("per_layer_model_proj", "per_layer_model_projection", {all_layers, decoder.sizes.hidden});
  decoder.copy_weight("per_layer_proj_norm", "per_layer_projection_norm", {width});
}

void add_per_layer_input(const LayerBuilder& layer, uint64_t width) {
  layer.copy_weight("inp_gate", "per_layer_input_gate", {width, layer.sizes.hidden});
  layer.copy_weight("proj", "per_layer_projection", {layer.sizes.hidden, width});
  layer.add_norm("post_norm", "post_per_layer_input_norm");
}

uint32_t declare_shared_kv_layers(const DecoderBuilder& decoder, const std::vector<bool>& sliding) {
  const auto shared = decoder.config().get<uint32_t>("num_kv_shared_layers", 0);
  decoder.set("attention.shared_kv_layers", shared);
  if (shared == 0) return decoder.layer_count();
  // The model reuses the last unshared layer of each kind. llama.cpp takes the last two for those.
  const uint32_t first = decoder.layer_count() - std::min(shared, decoder.layer_count());
  if (first < 2 || !sliding[first - 2] || sliding[first - 1]) {
    throw decoder.config().unsupported("num_kv_shared_layers",
                                       "needs a sliding and then a full layer just before those");
  }
  return first;
}

}  // namespace togguf::families
