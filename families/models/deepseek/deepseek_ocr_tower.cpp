#include "families/blocks/tower.h"

namespace togguf::families {

namespace {

// What llama.cpp has built in: 1024 pixels in patches of 16, which two convolutions reduce to CLIP's grid.
constexpr uint64_t kSamPatch = 16;
constexpr uint64_t kSamSide = 64;
constexpr uint64_t kClipSide = 16;
constexpr uint32_t kSamLayers = 12;

// llama.cpp convolves with these, or adds them, in float32 only.
void copy_as_float32(const ModuleBuilder& module, std::string_view name, std::string_view source_name,
                     const Shape& shape) {
  module.add(name, module.take(source_name, shape), TensorType::F32);
}

void add_sam(const TowerBuilder& tower, const Config& config) {
  const ModuleBuilder sam = tower.sibling("sam_model");
  const uint64_t width = config.count("width");
  const uint64_t heads = config.count("heads");
  const uint64_t window = tower.config().count("window_size");
  config.require_number("layers", kSamLayers);
  if (config.at("global_attn_indexes").dump() != "[2,5,8,11]") {
    throw config.unsupported("global_attn_indexes", "supports only [2,5,8,11]");
  }
  if (width % heads != 0) throw config.at("heads").error("does not divide width");
  tower.set("sam.block_count", kSamLayers);
  tower.set_count("sam.embedding_length", width);
  tower.set_count("sam.head_count", heads);
  tower.set_count("window_size", window);

  sam.copy_weight_and_bias("v.sam.patch_embd", "patch_embed.proj", {width, kColors, kSamPatch, kSamPatch});
  copy_as_float32(sam, "v.sam.pos_embd.weight", "pos_embed", {1, kSamSide, kSamSide, width});
  for (uint32_t index = 0; const ModuleBuilder& block : sam.numbered("v.sam.blk", "blocks", kSamLayers)) {
    const Shape distances = {2 * (index++ % 3 == 2 ? kSamSide : window) - 1, width / heads};
    block.copy_weight_and_bias("pre_ln", "norm1", {width});
    block.copy_weight_and_bias("attn.qkv", "attn.qkv", {3 * width, width});
    copy_as_float32(block, "attn.pos_h.weight", "attn.rel_pos_h", distances);
    copy_as_float32(block, "attn.pos_w.weight", "attn.rel_pos_w", distances);
    block.copy_weight_and_bias("attn.out", "attn.proj", {width, width});
    block.copy_weight_and_bias("post_ln", "norm2", {width});
    block.copy_weight_and_bias("mlp.lin1", "mlp.lin1", {4 * width, width});
    block.copy_weight_and_bias("mlp.lin2", "mlp.lin2", {width, 4 * width});
  }

  // The model reads neither width from its config.
  const uint64_t neck = sam.take("neck.0.weight").size(0);
  const uint64_t middle = sam.take("net_2.weight").size(0);
  copy_as_float32(sam, "v.sam.neck.0.weight", "neck.0.weight", {neck, width, 1, 1});
  sam.copy_weight_and_bias("v.sam.neck.1", "neck.1", {neck});
  copy_as_float32(sam, "v.sam.neck.2.weight", "neck.2.weight", {neck, neck, 3, 3});
  sam.copy_weight_and_bias("v.sam.neck.3", "neck.3", {neck});
  copy_as_float32(sam, "v.sam.net_2.weight", "net_2.weight", {middle, neck, 3, 3});
  copy_as_float32(sam, "v.sam.net_3.weight", "net_3.weight", {tower.hidden, middle, 3, 3});
}

}  // namespace

// SAM, whose output is CLIP's input, then one projection of both outputs side by side.
void deepseek_ocr_tower(const TowerJob& job) {
  const Config vision(job.source.config().at("vision_config"));
  const Json parts = vision.at("width");
  const TowerBuilder tower(job, "deepseekocr", "vision_model",
                           Config(parts.at("clip-l-14-224"), R"({"hidden_act": "gelu", "window_size": 14})"));
  const uint64_t hidden = tower.hidden;
  vision.require_number("image_size", kSamSide * kSamPatch);
  Config(job.source.config()).require_text("tile_tag", {"2D"});
  if (tower.set_image_size(tower.config().at("image_size")) != kClipSide) {
    throw tower.config().unsupported("image_size", "supports only 16 patches along a side");
  }
  // These two are SAM's. llama.cpp knows CLIP's activation.
  tower.set_epsilon(1e-6F);
  tower.set_activation(tower.config().at("hidden_act"));
  tower.set_normalization();
  add_sam(tower, Config(parts.at("sam_vit_b"), R"({"global_attn_indexes": [2, 5, 8, 11]})"));

  tower.drop("embeddings.position_ids");
  tower.copy("v.class_embd", "embeddings.class_embedding", {hidden});
  copy_as_float32(tower, "v.patch_embd.weight", "embeddings.patch_embedding.weight",
                  {hidden, kColors, tower.patch, tower.patch});
  tower.copy_weight("v.position_embd", "embeddings.position_embedding", {kClipSide * kClipSide + 1, hidden});
  tower.copy_weight_and_bias("v.pre_ln", "pre_layrnorm", {hidden});
  for (const ModuleBuilder& block : tower.blocks("transformer.layers")) {
    add_block(tower, block,
              {.attention_norm = "layer_norm1",
               .feed_forward_norm = "layer_norm2",
               .attention = "self_attn",
               .fused_name = "qkv_proj",
               .output = "out_proj"});
  }

  const ModuleBuilder joint(job.source.under("model"), job.projector);
  joint.copy_weight_and_bias("mm.model.fc", "projector.layers", {tower.text_hidden, 2 * hidden});
  joint.copy("v.image_newline", "image_newline", {tower.text_hidden});
  joint.copy("v.view_seperator", "view_seperator", {tower.text_hidden});
}

}  // namespace togguf::families
