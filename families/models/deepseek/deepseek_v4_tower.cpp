#include "families/blocks/tower.h"

namespace togguf::families {
namespace {

// Gated blocks with rotary positions, then two layers over each square of patches. The tokens that frame an image and
// end its rows are the projector's.
void add_deepseek_v4_tower(const TowerBuilder& tower) {
  const Config& config = tower.config();
  const uint64_t hidden = tower.hidden;
  const uint64_t merge = config.count_up_to({"downsample_ratio"}, 16);
  tower.require_rope_base(10000);
  tower.set_count("image_size", 16 * merge * tower.patch);  // only for llama.cpp's warm-up
  tower.set_count("projector.scale_factor", merge);
  tower.set_count("image_min_pixels", config.count("min_pixels"));
  // These are constants in the model's code.
  tower.set_epsilon(1e-6F);
  tower.model().metadata.set("clip.use_silu", true);
  tower.set("image_mean", std::vector<float>(kColors, 0.5F));
  tower.set("image_std", std::vector<float>(kColors, 0.5F));

  tower.add("v.patch_embd.weight", tower.take("patch_embed.proj.weight", {hidden, kColors * tower.patch * tower.patch})
                                       .reshape({hidden, kColors, tower.patch, tower.patch}));
  tower.copy("v.patch_embd.bias", "patch_embed.proj.bias", {hidden});
  for (const ModuleBuilder& block : tower.blocks("blocks")) {
    block.copy_weight("ln1", "norm1", {hidden});
    block.copy_weight_and_bias("attn_qkv", "attn.wqkv", {3 * hidden, hidden});
    block.copy_weight_and_bias("attn_out", "attn.wo", {hidden, hidden});
    block.copy_weight("ln2", "norm2", {hidden});
    const auto [gate, up] = block.take("mlp.w1.weight", {2 * tower.feed_forward, hidden})
                                .split(0, {tower.feed_forward, tower.feed_forward});
    block.add("ffn_gate.weight", gate);
    block.add("ffn_up.weight", up);
    block.copy_weight("ffn_down", "mlp.w2", {hidden, tower.feed_forward});
  }
  tower.copy_weight("v.post_ln", "norm", {hidden});

  const ModuleBuilder aligner = tower.sibling("aligner");
  aligner.copy_weight_and_bias("mm.1", "w1", {tower.text_hidden, hidden * merge * merge});
  aligner.copy_weight_and_bias("mm.2", "w2", {tower.text_hidden, tower.text_hidden});
  const ModuleBuilder top = tower.sibling("");
  top.copy("v.token_embd.img_start", "image_start", {tower.text_hidden});
  top.copy("v.token_embd.img_end", "image_end", {tower.text_hidden});
  top.copy("v.image_newline", "image_newline", {tower.text_hidden});
}

// V4's config has the tower's keys at its top, and under other names than V4.1's.
Config deepseek_v4_tower_config(const Config& flat) {
  constexpr std::pair<std::string_view, std::string_view> kNames[] = {
      {"num_hidden_layers", "vision_n_layers"},  {"hidden_size", "vision_dim"},
      {"num_attention_heads", "vision_n_heads"}, {"intermediate_size", "vision_inter_dim"},
      {"patch_size", "vision_patch_size"},       {"downsample_ratio", "vision_downsample_ratio"},
      {"min_pixels", "vision_min_pixels"}};
  std::string members;
  for (const auto& [name, flat_name] : kNames) members += fmt::format(R"(, "{}": {})", name, flat.count(flat_name));
  return Config(Json::parse("{" + members.substr(1) + "}", flat.json().file()));
}

}  // namespace

void deepseek_v4_tower(const TowerJob& job) {
  const Config flat(job.source.config());
  flat.require_number("vision_rope_theta", 10000);
  flat.require_number("vision_max_n_token", 384);
  flat.require_number("vision_max_wh_ratio", 8);
  const TowerBuilder tower(job, "deepseek4v", "vision", deepseek_v4_tower_config(flat));
  add_deepseek_v4_tower(tower);
  tower.sibling("").copy("v.token_embd.img_pad", "image_pad", {tower.text_hidden});
}

void deepseek_v41_tower(const TowerJob& job) {
  const TowerBuilder tower(job, "deepseek41v", "vision", "{}");
  tower.config().require_number("max_image_tokens", 1024);
  tower.config().require_unset("max_wh_ratio");
  add_deepseek_v4_tower(tower);
}

}  // namespace togguf::families
