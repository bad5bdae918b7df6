#include "families/blocks/pixel_limits.h"
#include "families/blocks/tower.h"

namespace togguf::families {
namespace {

void declare_lfm3_resizing(const TowerBuilder& tower) {
  // Pillow's numbers.
  constexpr uint32_t kBilinear = 2;
  constexpr uint32_t kBicubic = 3;
  const Config processor = tower.image_processor();
  const auto filter = processor.get("resample", kBicubic);
  if (filter != kBilinear && filter != kBicubic) {
    throw processor.unsupported("resample", "resizes only bilinearly or bicubically");
  }
  tower.set("image_resize_algo", filter == kBilinear ? "bilinear" : "bicubic");
  set_pixel_limits(tower);
  // llama.cpp demands a size, but follows the image's.
  tower.set_count("image_size", 512);
}

// A linear layer over one frame's patch or two frames', which llama.cpp runs as a convolution for each.
void add_lfm3_patches(const TowerBuilder& tower) {
  const uint64_t frames = tower.config().count_up_to({"temporal_patch_size"}, 2);
  const View kernels = tower.under_any({"patchifier", "patch_embed"})
                           .take("weight", {tower.hidden, kColors * frames * tower.patch * tower.patch})
                           .reshape({tower.hidden, kColors, frames, tower.patch, tower.patch});
  tower.add("v.patch_embd.weight", kernels.select(2, 0));
  if (frames == 2) tower.add("v.patch_embd.weight.1", kernels.select(2, 1));
}

void add_lfm3_tower_attention(const TowerBuilder& tower, const ModuleBuilder& attention) {
  const uint64_t hidden = tower.hidden;
  const uint64_t head = hidden / tower.heads;
  const Shape keys = {tower.config().count("num_key_value_heads") * head, hidden};
  attention.copy_weight("attn_q", "q_proj", {hidden, hidden});
  attention.copy_weight("attn_k", "k_proj", keys);
  attention.copy_weight("attn_v", "v_proj", keys);
  attention.copy_weight("attn_out", "out_proj", {hidden, hidden});
  attention.copy_weight("attn_q_norm", attention.spelling({"q_layernorm", "q_norm"}), {head});
  attention.copy_weight("attn_k_norm", attention.spelling({"k_layernorm", "k_norm"}), {head});
}

}  // namespace

// LFM's own blocks, with convolutions over the image's plane, then two layers over each 2 by 2 patches.
void lfm3_vl_tower(const TowerJob& job) {
  constexpr uint64_t kKernel = 3;
  const TowerBuilder tower(job, "lfm3vl", "vision_tower", R"({
      "hidden_size": 1024, "intermediate_size": 2560, "num_hidden_layers": 14, "num_attention_heads": 16,
      "num_key_value_heads": 8, "patch_size": 16, "temporal_patch_size": 2, "norm_eps": 1e-5, "hidden_act": "silu"})");
  const Config& config = tower.config();
  const Config outer(job.source.config(), R"({"projector_hidden_size": 4096})");
  const uint64_t hidden = tower.hidden;
  config.require_number("conv_kernel_size", kKernel);
  config.require_number("spatial_merge_size", 2);
  outer.require_number("downsample_factor", 2);
  outer.require_number("projector_layer_norm_eps", 1e-6);
  outer.require_text("projector_hidden_act", {"gelu"});
  outer.require_flag("projector_bias", true);
  tower.require_rope_base(1e6);
  tower.set_count("spatial_merge_size", 2);
  tower.set_count("attention.head_count_kv", config.count("num_key_value_heads"));
  tower.set_epsilon(config.positive("norm_eps"));
  tower.set_activation(config.at("hidden_act"));
  tower.set_normalization();
  declare_lfm3_resizing(tower);

  add_lfm3_patches(tower);
  tower.copy_weight("v.embedding_norm", "embedding_norm", {hidden});
  for (const ModuleBuilder& block : tower.blocks("layers")) {
    block.copy_weight("ln1", "operator_norm", {hidden});
    if (block.under("conv").empty()) {
      add_lfm3_tower_attention(tower, block.part("self_attn"));
    } else {
      block.copy_weight("conv2d_in_proj", "conv.in_proj", {3 * hidden, hidden});
      // llama.cpp's depthwise convolution takes no other type on every backend.
      block.add("conv2d_spatial.weight", block.take("conv.spatial_conv.weight", {hidden, 1, kKernel, kKernel}),
                TensorType::F32);
      block.copy_weight("conv2d_out_proj", "conv.out_proj", {hidden, hidden});
    }
    block.copy_weight("ln2", "ffn_norm", {hidden});
    block.copy_weight("ffn_gate", "feed_forward.w1", {tower.feed_forward, hidden});
    block.copy_weight("ffn_up", "feed_forward.w3", {tower.feed_forward, hidden});
    block.copy_weight("ffn_down", "feed_forward.w2", {hidden, tower.feed_forward});
  }

  const ModuleBuilder projector = tower.sibling("multi_modal_projector");
  const uint64_t width = outer.count("projector_hidden_size");
  projector.copy_weight_and_bias("mm.input_norm", "layer_norm", {hidden});
  projector.copy_weight_and_bias("mm.0", "linear_1", {width, 4 * hidden});
  projector.copy_weight_and_bias("mm.2", "linear_2", {tower.text_hidden, width});
}

}  // namespace togguf::families
