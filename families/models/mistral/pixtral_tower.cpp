#include <algorithm>

#include "families/blocks/activation.h"
#include "families/blocks/tower.h"

namespace togguf::families {

namespace {

// llama.cpp ends each row of patches itself, so the projector needs that token's row of the language model.
View image_break_embedding(const TowerJob& job) {
  const Value* vocabulary = job.language.metadata.find("tokenizer.ggml.tokens");
  const std::vector<std::string_view> tokens = vocabulary != nullptr ? vocabulary->texts() : decltype(tokens){};
  const auto token = std::ranges::find(tokens, "[IMG_BREAK]");
  if (token == tokens.end()) throw InputError(job.source.folder(), "the tokenizer has no [IMG_BREAK] token");
  const auto embedding = std::ranges::find(job.language.tensors, "token_embd.weight", &ModelTensor::name);
  return embedding->view.select(0, token - tokens.begin());
}

}  // namespace

// Pixtral, with two-dimensional RoPE, then two layers. `outer` is the whole config, with its class's defaults.
void add_pixtral(const TowerJob& job, const Config& outer, bool merges_patches) {
  const TowerBuilder tower(job, "pixtral", "vision_tower", R"({
      "hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24, "num_attention_heads": 16,
      "image_size": 1024, "patch_size": 16, "hidden_act": "gelu"})");
  const uint64_t hidden = tower.hidden;
  const uint64_t merge = merges_patches ? outer.count("spatial_merge_size") : 1;
  if (const auto layer = outer.find("vision_feature_layer");
      layer && layer->dump() != "-1" && layer->dump() != "[-1]") {
    throw outer.unsupported("vision_feature_layer", "uses only the last layer for this family");
  }
  require_gelu(tower, outer, "projector_hidden_act");
  tower.require_whole_heads();
  tower.require_rope_base(10000);
  tower.set_image_size(tower.config().at("image_size"));
  tower.set_count("spatial_merge_size", merge);
  // transformers reads no key for it.
  tower.set_epsilon(1e-5F);
  tower.set_activation(tower.config().at("hidden_act"));
  // Mistral's own layout has no image processor, so its translation states the colors here.
  if (tower.config().has("image_mean")) {
    tower.set_normalization(tower.config().at("image_mean"), tower.config().at("image_std"));
  } else {
    tower.set_normalization();
  }

  tower.copy_weight("v.patch_embd", "patch_conv", {hidden, kColors, tower.patch, tower.patch});
  tower.copy_weight("v.pre_ln", "ln_pre", {hidden});
  for (const ModuleBuilder& block : tower.blocks("transformer.layers")) {
    add_block(tower, block,
              {.attention_norm = "attention_norm",
               .feed_forward_norm = "ffn_norm",
               .attention = "attention",
               .qkv = Qkv::separate,
               .output = "o_proj",
               .feed_forward = "feed_forward",
               .names = Projections(),
               .bias = false,
               .norm_bias = false,
               .interleave_rope = true});
  }

  const ModuleBuilder projector = tower.sibling("multi_modal_projector");
  const bool bias = outer.flag("multimodal_projector_bias");
  if (merges_patches) {
    projector.copy_weight("mm.input_norm", "norm", {hidden});
    projector.copy_weight("mm.patch_merger", "patch_merger.merging_layer", {hidden, hidden * merge * merge});
  }
  projector.copy_weight("mm.1", "linear_1", {tower.text_hidden, hidden}, bias);
  projector.copy_weight("mm.2", "linear_2", {tower.text_hidden, tower.text_hidden}, bias);
  tower.add("v.token_embd.img_break", image_break_embedding(job));
}

// Mistral 3's tower, which has a learned merging of patches before the two layers.
void pixtral_tower(const TowerJob& job) {
  add_pixtral(job, Config(job.source.config(), R"({"spatial_merge_size": 2, "projector_hidden_act": "gelu"})"),
              /*merges_patches=*/true);
}

}  // namespace togguf::families
