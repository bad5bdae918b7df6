#include "families/models/t5/t5_stack.h"

#include "families/blocks/activation.h"
#include "families/blocks/tied_head.h"

namespace togguf::families {
namespace {

// llama.cpp tells the activation by the gate: GELU with one, and ReLU without.
bool t5_is_gated(const Checkpoint& source, const Config& config) {
  const auto kind = config.get<std::string_view>("feed_forward_proj");
  const bool gated = config.get("is_gated_act", kind.starts_with("gated-"));
  const std::string_view implied = kind == "gated-gelu" ? "gelu_new" : kind.substr(kind.find('-') + 1);
  const auto activation = config.get<std::string_view>("dense_act_fn", implied);
  if (gated ? runs_as_gelu(source, activation) : activation == "relu") return gated;
  throw config.unsupported(activation == implied ? "feed_forward_proj" : "dense_act_fn",
                           "has only relu and gated-gelu for this family");
}

uint32_t t5_layer_count(const Config& config, T5Stack stack) {
  const bool has_own = stack == T5Stack::decoder && config.has("num_decoder_layers");
  return config.count_up_to({has_own ? "num_decoder_layers" : "num_layers"}, kMaxLayers);
}

void add_t5_attention(const ModuleBuilder& sublayer, const Config& config, std::string_view name,
                      std::string_view module) {
  const uint64_t hidden = config.count("d_model");
  const uint64_t inner = uint64_t{config.count("num_heads")} * config.count("d_kv");
  const ModuleBuilder attention = sublayer.part(module);
  sublayer.copy_weight(fmt::format("{}_norm", name), "layer_norm", {hidden});
  for (const char* part : {"q", "k", "v"})
    attention.copy_weight(fmt::format("{}_{}", name, part), part, {inner, hidden});
  attention.copy_weight(fmt::format("{}_o", name), "o", {hidden, inner});
}

void add_t5_feed_forward(const ModuleBuilder& sublayer, const Config& config) {
  const uint64_t hidden = config.count("d_model");
  const uint64_t width = config.count("d_ff");
  const bool gated = t5_is_gated(sublayer, config);
  const ModuleBuilder network = sublayer.part("DenseReluDense");
  sublayer.copy_weight("ffn_norm", "layer_norm", {hidden});
  if (gated) network.copy_weight("ffn_gate", "wi_0", {width, hidden});
  network.copy_weight("ffn_up", gated ? "wi_1" : "wi", {width, hidden});
  network.copy_weight("ffn_down", "wo", {hidden, width});
}

}  // namespace

Config t5_config(const Checkpoint& source) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 32128, "d_model": 512, "d_kv": 64, "d_ff": 2048, "num_layers": 6, "num_heads": 8, "n_positions": 512,
    "relative_attention_num_buckets": 32, "layer_norm_epsilon": 1e-6, "feed_forward_proj": "relu"})";
  constexpr std::string_view kMultilingualDefaults = R"({
    "vocab_size": 250112, "d_model": 512, "d_kv": 64, "d_ff": 1024, "num_layers": 8, "num_heads": 6, "n_positions": 512,
    "relative_attention_num_buckets": 32, "layer_norm_epsilon": 1e-6, "feed_forward_proj": "gated-gelu"})";
  const bool is_multilingual = source.config().get<std::string_view>("model_type", "").ends_with("mt5");
  return Config(source.config(), is_multilingual ? kMultilingualDefaults : kDefaults);
}

void declare_t5(const ModuleBuilder& top, const Config& config, std::string_view architecture) {
  config.require_number("relative_attention_max_distance", 128);
  top.model().metadata.set("general.architecture", architecture);
  // Without a tokenizer.json, only T5's tokenizer class says so.
  top.model().metadata.set("tokenizer.ggml.add_eos_token", true);
  top.set("block_count", t5_layer_count(config, T5Stack::encoder));
  top.set("context_length", config.count("n_positions"));
  top.set("embedding_length", config.count("d_model"));
  top.set("feed_forward_length", config.count("d_ff"));
  top.set("attention.head_count", config.count("num_heads"));
  top.set("attention.key_length", config.count("d_kv"));
  top.set("attention.value_length", config.count("d_kv"));
  top.set("attention.layer_norm_rms_epsilon", config.positive("layer_norm_epsilon"));
  top.set("attention.relative_buckets_count", config.count("relative_attention_num_buckets"));
}

Checkpoint t5_embedding(const Checkpoint& source) {
  const Checkpoint shared = source.under_any({"shared", "encoder.embed_tokens", "decoder.embed_tokens"});
  for (const char* copy : {"encoder.embed_tokens.weight", "decoder.embed_tokens.weight"}) {
    if (!source.has(copy) || copy == shared.full_name("weight")) continue;
    if (is_exact_copy(source.take(copy), shared.take("weight"))) continue;
    throw InputError(source.folder(), "{} differs from {}, but llama.cpp has one embedding for both stacks", copy,
                     shared.full_name("weight"));
  }
  return shared;
}

void add_t5_stack(const ModuleBuilder& top, const Config& config, T5Stack stack, float output_scale) {
  const bool decodes = stack == T5Stack::decoder;
  const std::string name = decodes ? "dec" : "enc";
  const ModuleBuilder whole = top.part(decodes ? "decoder" : "encoder");
  const std::vector<ModuleBuilder> blocks = whole.numbered(name + ".blk", "block", t5_layer_count(config, stack));
  const Shape buckets = {config.count("relative_attention_num_buckets"), config.count("num_heads")};
  if (decodes) top.set_count("decoder_block_count", blocks.size());

  constexpr std::string_view kBias = "layer.0.SelfAttention.relative_attention_bias";
  // UMT5 has a table of position biases in every block; the others share the first's.
  const bool each_has_bias = blocks.size() > 1 && !blocks[1].under(kBias).empty();
  for (const ModuleBuilder& block : blocks) {
    add_t5_attention(block.part("layer.0"), config, "attn", "SelfAttention");
    if (each_has_bias || &block == blocks.data()) block.copy_weight("attn_rel_b", kBias, buckets);
    if (decodes) add_t5_attention(block.part("layer.1"), config, "cross_attn", "EncDecAttention");
    block.drop(
        "layer.1.EncDecAttention.relative_attention_bias.weight");  // old releases store it, and nothing reads it
    add_t5_feed_forward(block.part(decodes ? "layer.2" : "layer.1"), config);
  }
  const View norm = whole.take("final_layer_norm.weight", {config.count("d_model")});
  top.add(name + ".output_norm.weight", output_scale == 1 ? norm : norm.times(output_scale));
}

}  // namespace togguf::families
