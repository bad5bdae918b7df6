#include "families/blocks/activation.h"
#include "families/blocks/tower.h"
#include "families/models/kimi/kimi.h"

namespace togguf::families {
namespace {

constexpr std::string_view kMoonVitDefaults = R"({
  "hidden_size": 1152, "intermediate_size": 4304, "num_hidden_layers": 27, "num_attention_heads": 16, "patch_size": 14,
  "pos_emb_height": 64, "pos_emb_width": 64, "hidden_act": "gelu_pytorch_tanh", "merge_kernel_size": [2, 2],
  "projector_hidden_act": "gelu", "projector_ln_eps": 1e-5, "norm_type": "layernorm",
  "pos_emb_interpolation_mode": "bicubic"})";

// In each head of the query and the key, pairs that turn by x and by y alternate. llama.cpp wants x's first.
View with_axes_apart(const View& fused, uint64_t heads) {
  const uint64_t rows = fused.size(0) / 3;
  const auto [turned, value] = fused.split(0, {2 * rows, rows});
  const Shape pairs = {2 * heads, rows / heads / 4, 2, 2 * element_count(fused.shape()) / fused.size(0)};
  return View::concat({turned.reshape(pairs).transpose(1, 2).reshape(turned.shape()), value});
}

// Moonshot's processors keep their settings under media_proc_cfg.
void add_moon_vit_sizes(const TowerBuilder& tower, uint64_t merge) {
  const Json stated = tower.image_processor().json();
  const Config processor(stated.find("media_proc_cfg").value_or(stated),
                         R"({"image_mean": 0.5, "image_std": 0.5, "max_patches": 16384})");
  tower.set_normalization(processor);
  const uint64_t pixels = tower.patch * tower.patch;
  tower.set_count("projector.scale_factor", merge);
  tower.set_count("image_min_pixels", merge * merge * pixels);
  tower.set_count("image_max_pixels", processor.count({"max_patches", "in_patch_limit", "in_token_limit"}) * pixels);
}

struct MoonVitProjector {
  std::string_view module = "mm_projector";
  std::string_view first = "proj.0";
  std::string_view second = "proj.2";
};

// MoonViT and the two layers after it. K2.5's has a bias wherever one can be, and K3's has none.
void add_moon_vit(const TowerBuilder& tower, bool bias, const MoonVitProjector& names = {}) {
  const Config& config = tower.config();
  const uint64_t hidden = tower.hidden;
  const uint64_t inner = config.has("qkv_hidden_size") ? config.count("qkv_hidden_size") : hidden;
  const uint64_t rows = config.count({"pos_emb_height", "init_pos_emb_height"});
  const uint64_t columns = config.count({"pos_emb_width", "init_pos_emb_width"});
  const std::vector<Json> kernel = config.at("merge_kernel_size").elements();
  if (kernel.size() != 2 || as_count(kernel[0]) != as_count(kernel[1])) {
    throw config.unsupported("merge_kernel_size", "merges only squares of patches");
  }
  const uint64_t merge = as_count(kernel[0]);
  if (inner % (4 * tower.heads) != 0) throw config.json().error("has heads whose width is no multiple of 4");
  for (const std::string_view key : {"attn_bias", "linear_bias", "patch_embed_proj_bias"})
    config.require_flag(key, bias);
  config.require_text("pos_emb_type", {"divided_fixed"});
  config.require_text("merge_type", {"sd2_tpool"});
  Config(config.find("rope_parameters").value_or(Json())).require_number("rope_theta", 10000);
  require_gelu(tower, config, "projector_hidden_act");
  tower.require_widening_feed_forward();
  tower.set_count("image_size", rows * tower.patch);
  if (inner != hidden) tower.set_count("attention.head_dim", inner / tower.heads);
  tower.set_epsilon(config.positive("projector_ln_eps"));
  tower.set_activation(config.at({"hidden_act", "activation_func"}));
  add_moon_vit_sizes(tower, merge);

  tower.copy_weight("v.patch_embd", tower.spelling({"patch_embed.proj", "encoder.patch_embed.proj"}),
                    {hidden, kColors, tower.patch, tower.patch}, bias);
  tower.copy("v.position_embd.weight", "patch_embed.pos_emb.weight", {rows, columns, hidden});
  tower.drop("patch_embed.pos_emb.time_weight");  // for videos, and it follows from the config
  for (const ModuleBuilder& block : tower.blocks("encoder.blocks")) {
    block.copy_weight("ln1", "norm0", {hidden}, bias);
    block.add("attn_qkv.weight", with_axes_apart(block.take("wqkv.weight", {3 * inner, hidden}), tower.heads));
    if (bias) block.add("attn_qkv.bias", with_axes_apart(block.take("wqkv.bias", {3 * inner}), tower.heads));
    block.copy_weight("attn_out", "wo", {hidden, inner}, bias);
    block.copy_weight("ln2", "norm1", {hidden}, bias);
    block.copy_weight("ffn_up", "mlp.fc0", {tower.feed_forward, hidden}, bias);
    block.copy_weight("ffn_down", "mlp.fc1", {hidden, tower.feed_forward}, bias);
  }
  tower.copy_weight("v.post_ln", "encoder.final_layernorm", {hidden}, bias);

  const ModuleBuilder projector = tower.sibling(names.module);
  const uint64_t merged = merge * merge * hidden;
  projector.copy_weight("mm.1", names.first, {merged, merged}, bias);
  projector.copy_weight("mm.2", names.second, {tower.text_hidden, merged}, bias);
}

}  // namespace

void kimi_vl_tower(const TowerJob& job) {
  const TowerBuilder tower(job, "kimivl", "vision_tower", kMoonVitDefaults);
  add_moon_vit(tower, /*bias=*/true, {.module = "multi_modal_projector", .first = "linear_1", .second = "linear_2"});
  tower.sibling("multi_modal_projector").copy_weight_and_bias("mm.input_norm", "pre_norm", {tower.hidden});
  // Here llama.cpp takes the grid of positions as a list, and its side from the list's length.
  View& positions = tower.added("v.position_embd.weight");
  if (positions.size(0) != positions.size(1)) throw positions.mismatch("llama.cpp needs a square grid");
  positions = positions.reshape({positions.size(0) * positions.size(1), tower.hidden});
  tower.notice("runtime-differs",
               "llama.cpp resamples this tower's positions linearly, and the source model cubically");
}

void kimi_k25_tower(const TowerJob& job) {
  const TowerBuilder tower(job, "kimik25", "vision_tower", kMoonVitDefaults);
  tower.config().require_text("norm_type", {"layernorm"});
  tower.config().require_text("pos_emb_interpolation_mode", {"bicubic"});
  tower.config().require_text("mm_projector_type", {"patchmerger"});
  tower.config().require_number("qkv_hidden_size", static_cast<double>(tower.hidden));
  // llama.cpp has one epsilon, and the blocks' is fixed.
  tower.config().require_number("projector_ln_eps", 1e-5);
  Config(job.source.config()).require_number("projection_layer_norm_eps", 1e-5);
  add_moon_vit(tower, /*bias=*/true);
  // transformers 5 saves this under another prefix than the projector's layers.
  const ModuleBuilder norm = tower.sibling("mm_projector.pre_norm");
  norm.copy("mm.input_norm.weight", "weight", {tower.hidden});
  norm.copy("mm.input_norm.bias", "bias", {tower.hidden});
}

void kimi_k3_tower(const TowerJob& job) {
  const TowerBuilder tower(job, "kimik31", "vision_tower", kMoonVitDefaults);
  tower.config().require_text("norm_type", {"rmsnorm"});
  tower.config().require_text("pos_emb_interpolation_mode", {"bilinear"});
  tower.config().require_text("mm_projector_type", {"patchmergerv2"});
  add_moon_vit(tower, /*bias=*/false);
  tower.sibling("mm_projector").copy_weight("mm.post_norm", "post_norm", {tower.text_hidden});
}

}  // namespace togguf::families
