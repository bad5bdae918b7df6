#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/fused_attention.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

void declare_mpt_attention(const DecoderBuilder& decoder) {
  const Config attention(decoder.config().find("attn_config").value_or(Json()), R"({"alibi_bias_max": 8})");
  if (!attention.get("alibi", true) || attention.flag("qk_ln")) {
    throw attention.json().error("asks for learned positions (alibi) or normed queries (qk_ln), which togguf lacks");
  }
  attention.require_text("attn_type", {"multihead_attention"});
  for (const std::string_view key : {"prefix_lm", "rope", "qk_gn"}) attention.require_flag(key, false);
  attention.require_unset("softmax_scale");
  attention.require_number("sliding_window_size", -1);
  decoder.set("attention.max_alibi_bias", attention.positive("alibi_bias_max"));
  declare_qkv_clip(decoder, attention);
}

}  // namespace

void mpt(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 50368, "max_position_embeddings": 2048, "layer_norm_epsilon": 1e-5, "hidden_act": "gelu",
    "expansion_ratio": 4, "tie_word_embeddings": true})";
  const bool bias = !source.config().get("no_bias", true);
  DecoderBuilder decoder(source, model, "mpt",
                         {.defaults = kDefaults,
                          .aliases = {{"hidden_size", "d_model"},
                                      {"num_attention_heads", "n_heads"},
                                      {"num_hidden_layers", "n_layers"},
                                      {"max_position_embeddings", "max_seq_len"}},
                          .body = "transformer",
                          .norm = bias ? Norm::biased_layer : Norm::layer,
                          .epsilon = "layer_norm_epsilon",
                          .activation = Activation::gelu});
  const Config& config = decoder.config();
  config.require_unset("logit_scale");
  config.require_text("norm_type", {"low_precision_layernorm", "layernorm"});
  Config(config.find("ffn_config").value_or(Json())).require_unset("ffn_act_fn");
  require_square_attention(decoder);
  declare_mpt_attention(decoder);
  decoder.set_feed_forward(config.count("expansion_ratio") * decoder.sizes.hidden);
  add_embeddings(decoder, {.embedding = "wte", .final_norm = "norm_f"});

  for (const LayerBuilder& layer : decoder.layers()) {
    layer.add_norm("attn_norm", "norm_1");
    add_fused_attention(
        layer, {.module = "attn", .fused = "Wqkv", .output = "out_proj", .order = QkvOrder::by_kind, .bias = bias});
    layer.add_norm("ffn_norm", "norm_2");
    add_feed_forward(layer, {.module = "ffn", .names = kUngatedProjections, .bias = bias});
  }
}

const Registration kMpt = {
    Family{.name = "MPT",
           .classes = {"MPTForCausalLM", "MptForCausalLM"},
           .model_types = {"mpt"},
           .architectures = {"mpt"},
           .convert = mpt},
    Architecture{.name = "mpt",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_qkv", "attn_output", "ffn_norm", "ffn_down"},
                             .gated_feed_forward = false},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
