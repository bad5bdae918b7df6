#include "families/blocks/attention.h"
#include "families/blocks/prediction_layers.h"
#include "families/blocks/rope.h"
#include "families/models/glm/glm.h"
#include "families/registry.h"

namespace togguf::families {

namespace {

// GLM turns neighbouring pairs, but llama.cpp's multimodal RoPE pairs the halves of a head's rotary part:
// [a0 b0 a1 b1 ..] becomes [a0 a1 .. b0 b1 ..].
View separate_pairs(const View& projection, uint64_t head, uint64_t rotary) {
  Shape shape = projection.shape();
  const uint64_t columns = element_count(shape) / shape[0];
  shape[0] = rotary;
  std::vector<View> parts;
  for (uint64_t first = 0; first < projection.size(0); first += head) {
    const View pairs = projection.slice(0, first, rotary).reshape({rotary / 2, 2, columns});
    parts.push_back(pairs.transpose(0, 1).reshape(shape));
    parts.push_back(projection.slice(0, first + rotary, head - rotary));
  }
  return View::concat(parts);
}

bool has_glm4_rope_sections(const Metadata& metadata) { return metadata.has("glm4.rope.dimension_sections"); }

// GLM-4's dense blocks, which have a norm after each half too.
void add_multimodal_glm4(const DecoderBuilder& decoder, const AttentionOptions& attention) {
  const Sizes& sizes = decoder.sizes;
  const uint64_t rotary = rotary_dimensions(decoder, add_multimodal_rope(decoder, {.partial = true}, {8, 12, 12}));
  add_embeddings(decoder);

  for (const LayerBuilder& layer : layers_with_prediction(decoder)) {
    add_normed_attention(layer, attention);
    for (const std::string_view name : {"attn_q.weight", "attn_k.weight", "attn_q.bias", "attn_k.bias"}) {
      if (name.ends_with("bias") && !attention.qkv_bias) continue;
      View& projection = layer.added(name);
      projection = separate_pairs(projection, sizes.head, rotary);
    }
    layer.add_norm("post_attention_norm", "post_self_attn_layernorm");
    // llama.cpp keeps the gate and the up projection as one tensor.
    layer.copy_weight("ffn_up", "mlp.gate_up_proj", {2 * sizes.feed_forward, sizes.hidden});
    layer.copy_weight("ffn_down", "mlp.down_proj", {sizes.hidden, sizes.feed_forward});
    layer.add_norm("post_ffw_norm", "post_mlp_layernorm");
  }
}

}  // namespace

void glm_ocr(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 59392, "hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 16,
    "num_attention_heads": 16, "num_key_value_heads": 8, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5,
    "rope_theta": 10000})";
  add_multimodal_glm4(DecoderBuilder(source, model, "glm4", {.defaults = kDefaults}), {});
}

void glm4v_dense(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 151552, "hidden_size": 4096, "intermediate_size": 13696, "num_hidden_layers": 40,
    "num_attention_heads": 32, "num_key_value_heads": 2, "max_position_embeddings": 32768, "rms_norm_eps": 1e-5,
    "rope_theta": 10000})";
  add_multimodal_glm4(DecoderBuilder(source, model, "glm4", {.defaults = kDefaults}), {.qkv_bias = true});
}

ConvertTower glm4v_tower, glm_ocr_tower;

const Registration kGlmOcr = {
    Family{.name = "GLM-OCR",
           .kind = FamilyKind::vision,
           .classes = {"GlmOcrForConditionalGeneration"},
           .model_types = {"glm_ocr"},
           .architectures = {"glm4"},
           .convert = glm_ocr},
    Family{.name = "GLM-4.1V, GLM-4.6V-Flash",
           .kind = FamilyKind::vision,
           .classes = {"Glm4vForConditionalGeneration"},
           .model_types = {"glm4v"},
           .architectures = {"glm4"},
           .convert = glm4v_dense,
           .towers = Towers{.vision = glm4v_tower}},
    Architecture{.name = "glm4",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "post_attention_norm", "ffn_norm", "ffn_down",
                                       "post_ffw_norm"},
                             .gated_feed_forward = false},
                 .towers = {.vision = glm_ocr_tower},
                 .tokenizer = {.rules_names = {{.usual = "llama-bpe", .own = "glm4"}}, .bos = "<|endoftext|>"},
                 .lora = glm4_lora_limits(),
                 .ollama = {.problem = kOllamaFails, .has_problem = has_glm4_rope_sections}},
};

}  // namespace togguf::families
