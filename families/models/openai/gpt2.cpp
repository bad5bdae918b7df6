#include "families/blocks/activation.h"
#include "families/blocks/module.h"
#include "families/blocks/tied_head.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// GPT-2's Conv1D is a linear layer stored as [in, out].
void add_conv1d(const ModuleBuilder& layer, std::string_view name, std::string_view source_name, uint64_t in,
                uint64_t out) {
  const Checkpoint source = layer.under(source_name);
  layer.add(fmt::format("{}.weight", name), source.take("weight", {in, out}).transpose(0, 1));
  layer.add(fmt::format("{}.bias", name), source.take("bias", {out}));
}

}  // namespace

// Older than the layout that DecoderBuilder knows: learned positions, layer norms with biases, and its own key names.
void gpt2(const Checkpoint& source, Model& model) {
  const Config config(source.config(), R"({
    "vocab_size": 50257, "n_positions": 1024, "n_embd": 768, "n_layer": 12, "n_head": 12,
    "layer_norm_epsilon": 1e-5, "tie_word_embeddings": true})");
  require_gelu(source, config, "activation_function");
  config.require_flag("scale_attn_weights", true);
  config.require_flag("scale_attn_by_inverse_layer_idx", false);
  config.require_flag("add_cross_attention", false);

  const uint32_t layers = config.count_up_to({"n_layer", "num_hidden_layers"}, kMaxLayers);
  const uint32_t positions = config.count({"n_positions", "max_position_embeddings"});
  const uint32_t heads = config.count({"n_head", "num_attention_heads"});
  const uint64_t hidden = config.count({"n_embd", "hidden_size"});
  const uint64_t width = config.has("n_inner") ? config.count("n_inner") : 4 * hidden;
  if (hidden % heads != 0) throw config.at("n_head").error("does not divide n_embd");

  const ModuleBuilder body(source.under_any({"transformer", ""}), model);
  model.metadata.set("general.architecture", "gpt2");
  body.set("block_count", layers);
  body.set("context_length", positions);
  body.set_count("embedding_length", hidden);
  body.set_count("feed_forward_length", width);
  body.set("attention.head_count", heads);
  body.set("attention.layer_norm_epsilon", config.positive("layer_norm_epsilon"));

  const auto [embedding, head] =
      take_vocabulary(body.under("wte"), source.under("lm_head"), {config.count("vocab_size"), hidden},
                      config.flag("tie_word_embeddings"));
  body.add("token_embd.weight", embedding);
  if (head) body.add("output.weight", *head);
  body.copy_weight("position_embd", "wpe", {positions, hidden});
  body.copy_weight_and_bias("output_norm", "ln_f", {hidden});

  for (const ModuleBuilder& layer : body.numbered("blk", "h", layers)) {
    layer.copy_weight_and_bias("attn_norm", "ln_1", {hidden});
    add_conv1d(layer, "attn_qkv", "attn.c_attn", hidden, 3 * hidden);
    add_conv1d(layer, "attn_output", "attn.c_proj", hidden, hidden);
    layer.copy_weight_and_bias("ffn_norm", "ln_2", {hidden});
    add_conv1d(layer, "ffn_up", "mlp.c_fc", hidden, width);
    add_conv1d(layer, "ffn_down", "mlp.c_proj", width, hidden);
    // The causal mask and its fill value.
    layer.drop("attn.bias");
    layer.drop("attn.masked_bias");
  }
}

const Registration kGpt2 = {
    Family{.name = "GPT-2",
           .classes = {"GPT2LMHeadModel", "GPT2Model"},
           .model_types = {"gpt2"},
           .architectures = {"gpt2"},
           .convert = gpt2},
    Architecture{.name = "gpt2",
                 .oldest_build = kOldestBuild,
                 .tensors = {.model = {"position_embd", "output_norm", "output_norm.bias"},
                             .layer = {"attn_norm", "attn_norm.bias", "attn_qkv", "attn_qkv.bias", "attn_output",
                                       "attn_output.bias", "ffn_norm", "ffn_norm.bias", "ffn_down", "ffn_up.bias",
                                       "ffn_down.bias"},
                             .gated_feed_forward = false},
                 .tokenizer = {.gpt2_rules_are_own = true},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
