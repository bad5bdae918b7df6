#include "families/blocks/rope.h"
#include "families/blocks/sentence_modules.h"
#include "families/models/gemma/gemma4.h"
#include "families/models/gemma/gemma_parts.h"
#include "families/registry.h"

namespace togguf::families {

// Gemma 4's blocks, attending both ways. Each layer's own input is projected from the embedding, with no table.
void embedding_gemma2(const Checkpoint& source, Model& model) {
  // To Gemma 4's code, attention_k_eq_v says only that the full layers have their own number of key heads.
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 262144, "hidden_size": 512, "intermediate_size": 2048, "num_hidden_layers": 24,
    "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 256, "global_head_dim": 512,
    "attention_k_eq_v": true, "num_global_key_value_heads": 1, "max_position_embeddings": 262144,
    "rms_norm_eps": 1e-6, "sliding_window": 512, "sliding_window_pattern": 6, "hidden_size_per_layer_input": 512,
    "embedding_dim": 768, "rope_theta": 1000000, "rope_local_base_freq": 10000})";
  DecoderBuilder encoder(source, model, "gemma-embedding2",
                         {.defaults = kDefaults, .activation = Activation::tanh_gelu});
  const Config& config = encoder.config();
  const uint64_t hidden = encoder.sizes.hidden;
  const uint64_t per_layer = config.count("hidden_size_per_layer_input");
  config.require_flag("attention_bias", false);
  encoder.set("attention.causal", false);
  // The config has the window's radius.
  encoder.set_count("attention.sliding_window", uint64_t{2} * config.count("sliding_window"));
  encoder.set_count("embedding_length_per_layer_input", per_layer);
  encoder.set("embedding_length_out", config.count("embedding_dim"));
  const auto [sliding, full] = declare_gemma4_heads(encoder, config.count("sliding_window_pattern"));

  add_embeddings(encoder, {.head = Head::none});
  encoder.copy_weight("output", "embedding_projection", {config.count("embedding_dim"), hidden});
  encoder.copy_weight("per_layer_model_proj", "ple.per_layer_model_projection",
                      {per_layer * encoder.layer_count(), hidden});
  encoder.copy_weight("per_layer_proj_norm", "ple.per_layer_projection_norm", {per_layer});
  for (LayerBuilder layer : encoder.layers()) {
    if (!sliding[layer.index]) layer.sizes = full;
    add_gemma_block(layer, {.qk_norm = QkNorm::per_head});
    add_per_layer_input(encoder.layer(layer.index, layer.under("ple_block")), per_layer);
    layer.copy("layer_output_scale.weight", "layer_scalar", {1});
  }
  encoder.set_count("rope.dimension_count_swa", encoder.sizes.head);
  encoder.sizes.head = full.head;
  add_rope(encoder);
  add_gemma_sliding_rope(encoder);
  add_embedding_output(source, model);
}

ConvertTower gemma4_tower;

const Registration kEmbeddingGemma2 = {
    Family{.name = "EmbeddingGemma 2",
           .kind = FamilyKind::embedding,
           .classes = {"EmbeddingGemma2Model"},
           .model_types = {"embedding_gemma2"},
           .architectures = {"gemma-embedding2"},
           .convert = embedding_gemma2},
    Architecture{
        .name = "gemma-embedding2",
        .tensors = {.layer = {"attn_norm", "attn_q", "attn_k", "attn_v", "attn_output", "ffn_norm", "ffn_down"},
                    .usual_blocks = false},
        .has_logits = false,
        .towers = {.vision = gemma4_tower, .vision_modules = {"embed_vision"}, .audio_modules = {"embed_audio"}},
        .tokenizer = {.keeps_merges = true}},
};

}  // namespace togguf::families
