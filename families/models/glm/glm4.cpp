#include "families/blocks/attention.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// GLM's RoPE turns neighbouring pairs, as llama.cpp's does here, and the gate stays fused with the up projection.
DecoderBuilder dense_glm(const Checkpoint& source, Model& model, std::string_view architecture) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 151552, "num_key_value_heads": 2, "head_dim": 128, "max_position_embeddings": 131072,
    "rms_norm_eps": 1.5625e-7, "rope_theta": 10000, "partial_rotary_factor": 0.5, "attention_bias": true})";
  DecoderBuilder decoder(source, model, architecture, {.defaults = kDefaults});
  const uint64_t width = decoder.config().count("intermediate_size");
  add_rope(decoder, {.partial = true});
  add_embeddings(decoder);
  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.qkv_bias = decoder.config().flag("attention_bias")});
    layer.copy_weight("ffn_up", "mlp.gate_up_proj", {2 * width, layer.sizes.hidden});
    layer.copy_weight("ffn_down", "mlp.down_proj", {layer.sizes.hidden, width});
  }
  return decoder;
}

}  // namespace

void glm4_9b(const Checkpoint& source, Model& model) { require_square_attention(dense_glm(source, model, "chatglm")); }

void glm4_0414(const Checkpoint& source, Model& model) {
  for (const LayerBuilder& layer : dense_glm(source, model, "glm4").layers()) {
    layer.add_norm("post_attention_norm", "post_self_attn_layernorm");
    layer.add_norm("post_ffw_norm", "post_mlp_layernorm");
  }
}

const Registration kGlm49b = {
    Family{.name = "GLM-4-9B, GLM-Edge",
           .classes = {"GlmForCausalLM"},
           .model_types = {"glm"},
           .architectures = {"chatglm"},
           .convert = glm4_9b},
    Architecture{
        .name = "chatglm",
        .oldest_build = kOldestBuild,
        .tensors = {.layer = {"attn_norm", "attn_output", "ffn_norm", "ffn_down"}, .gated_feed_forward = false},
        .tokenizer = {.bos = "<|endoftext|>"},
        .lora = LoraLimits{}},
};

const Registration kGlm40414 = {
    Family{.name = "GLM-4-0414, GLM-Z1",
           .classes = {"Glm4ForCausalLM"},
           .model_types = {"glm4"},
           .architectures = {"glm4"},
           .convert = glm4_0414,
           .towers = Towers{}},
};

}  // namespace togguf::families
