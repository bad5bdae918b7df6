#include "families/blocks/prediction_layers.h"
#include "families/blocks/rope.h"
#include "families/models/glm/glm.h"
#include "families/registry.h"

namespace togguf::families {

namespace {

// GLM turns neighbouring pairs, but llama.cpp's multimodal RoPE pairs the halves of a head's rotary part:
// [a0 b0 a1 b1 ..] becomes [a0 a1 .. b0 b1 ..].
View separate_pairs(const View& projection, const Sizes& sizes, uint64_t rotary) {
  std::vector<View> parts;
  for (uint64_t first = 0; first < projection.size(0); first += sizes.head) {
    const View pairs = projection.slice(0, first, rotary).reshape({rotary / 2, 2, sizes.hidden});
    parts.push_back(pairs.transpose(0, 1).reshape({rotary, sizes.hidden}));
    parts.push_back(projection.slice(0, first + rotary, sizes.head - rotary));
  }
  return View::concat(parts);
}

bool has_glm4_rope_sections(const Metadata& metadata) { return metadata.has("glm4.rope.dimension_sections"); }

}  // namespace

// GLM-4's dense blocks, which have a norm after each half too.
void glm_ocr(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 59392, "hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 16,
    "num_attention_heads": 16, "num_key_value_heads": 8, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5,
    "rope_theta": 10000})";
  const DecoderBuilder decoder(source, model, "glm4", {.defaults = kDefaults});
  const Sizes& sizes = decoder.sizes;
  const Rope rope = add_multimodal_rope(decoder, {.partial = true}, {8, 12, 12});
  const auto rotary = static_cast<uint64_t>(static_cast<double>(sizes.head) * rope.fraction);
  add_embeddings(decoder);

  for (const LayerBuilder& layer : layers_with_prediction(decoder)) {
    const Shape query = {sizes.heads * sizes.head, sizes.hidden};
    const Shape key = {sizes.kv_heads * sizes.head, sizes.hidden};
    layer.add_norm("attn_norm", "input_layernorm");
    layer.add("attn_q.weight", separate_pairs(layer.take("self_attn.q_proj.weight", query), sizes, rotary));
    layer.add("attn_k.weight", separate_pairs(layer.take("self_attn.k_proj.weight", key), sizes, rotary));
    layer.copy_weight("attn_v", "self_attn.v_proj", key);
    layer.copy_weight("attn_output", "self_attn.o_proj", {sizes.hidden, query[0]});
    layer.add_norm("post_attention_norm", "post_self_attn_layernorm");
    layer.add_norm("ffn_norm", "post_attention_layernorm");
    // llama.cpp keeps the gate and the up projection as one tensor.
    layer.copy_weight("ffn_up", "mlp.gate_up_proj", {2 * sizes.feed_forward, sizes.hidden});
    layer.copy_weight("ffn_down", "mlp.down_proj", {sizes.hidden, sizes.feed_forward});
    layer.add_norm("post_ffw_norm", "post_mlp_layernorm");
  }
}

ConvertTower glm_ocr_tower;

const Registration kGlmOcr = {
    Family{.name = "GLM-OCR",
           .kind = FamilyKind::vision,
           .classes = {"GlmOcrForConditionalGeneration"},
           .model_types = {"glm_ocr"},
           .architectures = {"glm4"},
           .convert = glm_ocr},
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
