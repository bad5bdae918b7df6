#include "families/blocks/tower.h"
#include "families/models/gemma/gemma4.h"

namespace togguf::families {

void add_clippable(const Config& config, const ModuleBuilder& block, std::string_view name,
                   std::string_view source_name, const Shape& shape) {
  const ModuleBuilder linear = block.part(source_name);
  linear.copy_weight(name, "linear", shape);
  if (!config.flag("use_clipped_linears")) return;
  for (const std::string_view bound : {"input_min", "input_max", "output_min", "output_max"}) {
    block.add(fmt::format("{}.{}", name, bound), linear.take(bound).reshape({1}), TensorType::F32);
  }
}

// Gemma's own blocks with two-dimensional RoPE, then average pooling and one projection.
void gemma4_tower(const TowerJob& job) {
  const TowerBuilder tower(job, "gemma4v", "vision_tower", R"({
      "hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 16, "num_attention_heads": 12,
      "num_key_value_heads": 12, "head_dim": 64, "hidden_activation": "gelu_pytorch_tanh", "rms_norm_eps": 1e-6,
      "patch_size": 16, "pooling_kernel_size": 3, "position_embedding_size": 10240})");
  const Config& config = tower.config();
  const uint64_t hidden = tower.hidden;
  tower.require_whole_heads();
  tower.require_rope_base(100);
  tower.set("projector_type", "gemma4v");
  // llama.cpp demands a size, but follows the image's.
  tower.set_count("image_size", 224);
  tower.set("projector.scale_factor", config.count("pooling_kernel_size"));
  tower.set_epsilon(config.positive("rms_norm_eps"));
  tower.set_activation(config.at("hidden_activation"));
  tower.set_normalization();

  tower.notice(
      "runtime-differs",
      "llama.cpp build 9222 normalizes after Gemma 4's image projection instead of before it, so its image embeddings "
      "there have other lengths than the source model's; no projector file can prevent that, but build 12651 is right");

  tower.add("v.patch_embd.weight", patch_convolution(tower, tower.under("patch_embedder.input_proj")));
  tower.copy("v.position_embd.weight", "patch_embedder.position_embedding_table",
             {2, config.count("position_embedding_size"), hidden});
  for (const ModuleBuilder& block : tower.blocks("encoder.layers")) {
    block.copy_weight("ln1", "input_layernorm", {hidden});
    add_clippable(config, block, "attn_q", "self_attn.q_proj", {hidden, hidden});
    add_clippable(config, block, "attn_k", "self_attn.k_proj", {hidden, hidden});
    add_clippable(config, block, "attn_v", "self_attn.v_proj", {hidden, hidden});
    add_clippable(config, block, "attn_out", "self_attn.o_proj", {hidden, hidden});
    block.copy_weight("attn_q_norm", "self_attn.q_norm", {hidden / tower.heads});
    block.copy_weight("attn_k_norm", "self_attn.k_norm", {hidden / tower.heads});
    block.copy_weight("attn_post_norm", "post_attention_layernorm", {hidden});
    block.copy_weight("ln2", "pre_feedforward_layernorm", {hidden});
    add_clippable(config, block, "ffn_gate", "mlp.gate_proj", {tower.feed_forward, hidden});
    add_clippable(config, block, "ffn_up", "mlp.up_proj", {tower.feed_forward, hidden});
    add_clippable(config, block, "ffn_down", "mlp.down_proj", {hidden, tower.feed_forward});
    block.copy_weight("ffn_post_norm", "post_feedforward_layernorm", {hidden});
  }
  if (config.flag("standardize")) {
    tower.copy("v.std_bias", "std_bias", {hidden});
    tower.copy("v.std_scale", "std_scale", {hidden});
  }
  tower.sibling("embed_vision").copy_weight("mm.input_projection", "embedding_projection", {tower.text_hidden, hidden});
}

}  // namespace togguf::families
