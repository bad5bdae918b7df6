#include "families/blocks/activation.h"
#include "families/blocks/pixel_limits.h"
#include "families/blocks/tower.h"

namespace togguf::families {
namespace {

// Two convolutions and a linear layer, with learned tokens after each row and around the image.
void add_hunyuan_vl_merger(const TowerBuilder& tower) {
  const ModuleBuilder merger = tower.part(tower.spelling({"perceive", "patch_merger"}));
  const uint64_t hidden = tower.hidden;
  merger.copy_weight("mm.pre_norm", "before_rms", {hidden});
  // Nothing in these names says that they are convolutions, which ggml cannot run quantized or in BF16.
  const auto add_convolution = [&](const std::string& name, std::string_view module, const Shape& shape) {
    merger.add(name + ".weight", merger.under(module).take("weight", shape), TensorType::F32);
    merger.add(name + ".bias", merger.under(module).take("bias", {shape[0]}));
  };
  add_convolution("mm.0", merger.spelling({"proj.0", "proj_conv"}), {2 * hidden, hidden, 2, 2});
  add_convolution("mm.2", merger.spelling({"proj.2", "proj_out"}), {4 * hidden, 2 * hidden, 1, 1});
  merger.copy("v.image_newline", "image_newline", {4 * hidden});
  merger.copy_weight_and_bias("mm.model.fc", "mlp", {tower.text_hidden, 4 * hidden});
  merger.copy("mm.image_begin", "image_begin", {tower.text_hidden});
  merger.copy("mm.image_end", "image_end", {tower.text_hidden});
  merger.copy_weight("mm.post_norm", "after_rms", {tower.text_hidden});
  merger.drop("image_sep");  // which neither side uses
}

}  // namespace

// A plain vision transformer at the image's own resolution.
void hunyuan_vl_tower(const TowerJob& job) {
  constexpr std::string_view kDefaults = R"({
      "hidden_size": 1152, "intermediate_size": 4304, "num_hidden_layers": 27, "num_attention_heads": 16,
      "max_image_size": 2048, "patch_size": 16, "hidden_act": "gelu", "rms_norm_eps": 1e-5})";
  const Config config(job.source.config().at("vision_config"), kDefaults);
  const bool published = job.source.under_any({"vision_tower", "model.vision_tower"}).empty();
  const TowerBuilder tower(job, "hunyuanvl", published ? "vit" : "vision_tower", config);
  require_gelu(tower, config, "hidden_act");
  config.require_text("interpolate_mode", {"bilinear"});
  config.require_number("spatial_merge_size", 2);
  tower.require_whole_heads();
  tower.set_count("spatial_merge_size", 2);
  tower.set_epsilon(config.positive({"rms_norm_eps", "layer_norm_eps"}));
  tower.set_activation(config.at("hidden_act"));
  tower.set_normalization();
  set_pixel_limits(tower);

  const uint64_t side = tower.set_image_size(config.at("max_image_size"));
  const ModuleBuilder embeddings = tower.part("embeddings");
  embeddings.copy_weight_and_bias("v.patch_embd", "patch_embedding", {tower.hidden, kColors, tower.patch, tower.patch});
  // The first position is that of a class token, which the tower does not have.
  const View positions = embeddings.take("position_embedding.weight", {1 + side * side, tower.hidden});
  tower.add("v.position_embd.weight", positions.slice(0, 1, side * side));
  for (const ModuleBuilder& block : tower.blocks("layers")) {
    add_block(tower, block,
              {.attention_norm = block.spelling({"input_layernorm", "layer_norm1"}),
               .feed_forward_norm = block.spelling({"post_attention_layernorm", "layer_norm2"}),
               .attention = "self_attn",
               .qkv = Qkv::separate,
               .output = "o_proj",
               .names = block.under("mlp.fc1").empty() ? kMegatronProjections : BlockOptions().names});
  }
  add_hunyuan_vl_merger(tower);
}

}  // namespace togguf::families
