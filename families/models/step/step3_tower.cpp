#include <algorithm>
#include <filesystem>

#include "families/blocks/attention.h"
#include "families/blocks/tower.h"
#include "io/os/file.h"
#include "io/store/json_file.h"

namespace togguf::families {
namespace {

// The releases may have no file for the image processor, whose settings are then those of its code.
void set_step_images(const TowerBuilder& tower) {
  const bool has_file = io::is_file(tower.folder() / "preprocessor_config.json") ||
                        io::load_json_if_present(tower.folder() / "processor_config.json").has("image_processor");
  const Config processor(has_file ? tower.image_processor().json() : Json(), R"({
      "image_mean": [0.48145466, 0.4578275, 0.40821073], "image_std": [0.26862954, 0.26130258, 0.27577711],
      "max_image_size": 3024})");
  processor.require_number("patch_size", 504);  // of the crops of a large image
  Config(processor.find("size").value_or(Json())).require_number("height", tower.config().count("image_size"));
  tower.set_normalization(processor);
  tower.set("preproc_image_size", processor.count("max_image_size"));
}

// transformers splits the projection, and pairs a head's halves where the release and llama.cpp turn neighbours.
View step_qkv(const TowerBuilder& tower, const Checkpoint& block, std::string_view kind, Shape shape) {
  if (!block.under("self_attn").empty()) {
    const auto part = [&](char name) { return block.take(fmt::format("self_attn.{}_proj.{}", name, kind), shape); };
    return View::concat(
        {interleave_halves(part('q'), tower.heads), interleave_halves(part('k'), tower.heads), part('v')});
  }
  shape[0] *= 3;
  return block.take(fmt::format("attn.in_proj_{}", kind), shape);
}

}  // namespace

// Blocks with learned positions, RoPE and scaled residuals, then two convolutions that each halve the sides.
void step3_tower(const TowerJob& job) {
  TowerBuilder tower(job, "step3vl", "vision_model", R"({
      "hidden_size": 1536, "num_hidden_layers": 47, "num_attention_heads": 16, "image_size": 728, "patch_size": 14,
      "hidden_act": "quick_gelu", "layer_norm_eps": 1e-5, "mlp_ratio": 5.833333333333333})");
  const Config& config = tower.config();
  const uint64_t hidden = tower.hidden;
  const Config outer(job.source.config());
  outer.require_flag("projector_bias", false);
  outer.require_number("understand_projector_stride", 2);
  config.require_flag("use_rope2d", true);
  // Whatever intermediate_size says.
  tower.feed_forward =
      static_cast<uint64_t>(std::min<double>(hidden * double{config.positive("mlp_ratio")}, kMaxCount) + 0.01);
  tower.set_count("feed_forward_length", tower.feed_forward);
  tower.require_widening_feed_forward();
  tower.require_rope_base(10000);
  const uint64_t side = tower.set_image_size(config.at("image_size"));
  if (side % 4 != 0) throw config.unsupported("image_size", "needs a multiple of 4 patches");
  tower.set_count("projector.scale_factor", 4);
  tower.set_epsilon(config.positive("layer_norm_eps"));
  tower.set_activation(config.at("hidden_act"));
  set_step_images(tower);
  tower.notice("runtime-differs",
               "llama.cpp smooths the position embeddings when it shrinks them for the crops of a large image, and the "
               "source model does not, so those crops' embeddings differ; no projector file can prevent that");

  // Each tensor has a name in the release and one in transformers.
  tower.copy_weight("v.patch_embd", tower.spelling({"conv1", "embeddings.patch_embedding"}),
                    {hidden, kColors, tower.patch, tower.patch});
  tower.copy("v.position_embd.weight", tower.spelling({"positional_embedding", "embeddings.position_embedding.weight"}),
             {side * side, hidden});
  tower.copy_weight_and_bias("v.pre_ln", tower.spelling({"ln_pre", "pre_layernorm"}), {hidden});
  for (const ModuleBuilder& block : tower.blocks(tower.spelling({"transformer.resblocks", "layers"}))) {
    block.copy_weight_and_bias("ln1", block.spelling({"ln_1", "layernorm_before"}), {hidden});
    block.add("attn_qkv.weight", step_qkv(tower, block, "weight", {hidden, hidden}));
    block.add("attn_qkv.bias", step_qkv(tower, block, "bias", {hidden}));
    block.copy_weight_and_bias("attn_out", block.spelling({"attn.out_proj", "self_attn.out_proj"}), {hidden, hidden});
    block.copy("ls1.weight", block.spelling({"ls_1.gamma", "lambda_1"}), {hidden});
    block.copy_weight_and_bias("ln2", block.spelling({"ln_2", "layernorm_after"}), {hidden});
    block.copy_weight_and_bias("ffn_up", block.spelling({"mlp.c_fc", "mlp.fc1"}), {tower.feed_forward, hidden});
    block.copy_weight_and_bias("ffn_down", block.spelling({"mlp.c_proj", "mlp.fc2"}), {hidden, tower.feed_forward});
    block.copy("ls2.weight", block.spelling({"ls_2.gamma", "lambda_2"}), {hidden});
  }
  tower.copy_weight_and_bias("mm.0", tower.spelling({"vit_downsampler1", "downsampler1"}), {2 * hidden, hidden, 3, 3});
  tower.copy_weight_and_bias("mm.1", tower.spelling({"vit_downsampler2", "downsampler2"}),
                             {4 * hidden, 2 * hidden, 3, 3});
  const bool released = !tower.sibling("vit_large_projector").empty();
  tower.sibling(released ? "vit_large_projector" : "multi_modal_projector")
      .copy("mm.model.fc.weight", "weight", {tower.text_hidden, 4 * hidden});
}

}  // namespace togguf::families
