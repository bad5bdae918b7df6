#include "families/blocks/tower.h"
#include "families/models/qwen/qwen_vl.h"

namespace togguf::families {
namespace {

struct MergerNames {
  std::string_view norm, first, second;
  std::string_view deepstack_list;
};

}  // namespace

// The tower of Qwen3-VL and of Qwen3.5, which ends in two layers over each 2 by 2 patches. Qwen3-VL has more such
// pairs after some blocks ("deepstack"), whose outputs join the language model's first layers.
void qwen3_vl_tower(const TowerJob& job) {
  constexpr std::string_view kDefaults = R"({
      "hidden_size": 1152, "intermediate_size": 4304, "depth": 27, "num_heads": 16, "patch_size": 16,
      "hidden_act": "gelu_pytorch_tanh", "num_position_embeddings": 2304})";
  const bool omni = job.source.config().has("thinker_config");
  const Json config = multimodal_config(job.source).at("vision_config");
  const TowerBuilder tower(job, "qwen3vl_merger", omni ? "thinker.visual" : "visual", Config(config, kDefaults));
  const MergerNames names = omni ? MergerNames{"ln_q", "mlp.0", "mlp.2", "merger_list"}
                                 : MergerNames{"norm", "linear_fc1", "linear_fc2", "deepstack_merger_list"};
  const uint64_t side = grid_side(tower.config().at("num_position_embeddings"));
  const uint64_t merged = 4 * tower.hidden;
  tower.require_rope_base(10000);
  tower.set_count("image_size", tower.config().get<uint64_t>("image_size", side * tower.patch));
  // transformers reads no key for it.
  tower.set_epsilon(1e-6F);
  tower.set_activation(tower.config().at("hidden_act"));
  tower.set_normalization();

  add_two_frame_patches(tower);
  tower.copy("v.patch_embd.bias", "patch_embed.proj.bias", {tower.hidden});
  tower.copy_weight("v.position_embd", "pos_embed", {side * side, tower.hidden});
  for (const ModuleBuilder& block : tower.blocks("blocks")) {
    add_block(tower, block, {.names = {.gate = "", .up = "linear_fc1", .down = "linear_fc2"}});
  }
  tower.part("merger").copy_weight_and_bias("v.post_ln", names.norm, {tower.hidden});
  tower.part("merger").copy_weight_and_bias("mm.0", names.first, {merged, merged});
  tower.part("merger").copy_weight_and_bias("mm.2", names.second, {tower.text_hidden, merged});

  const bool has_deepstack = job.language.metadata.architecture().starts_with("qwen3vl");
  const std::vector<uint32_t> tapped = has_deepstack ? deepstack_blocks(job.source) : std::vector<uint32_t>();
  std::vector<bool> is_tapped(tower.layers);
  for (size_t i = 0; i < tapped.size(); ++i) {
    if (tapped[i] >= tower.layers || is_tapped[tapped[i]]) {
      throw tower.config().unsupported("deepstack_visual_indexes", "needs distinct blocks of the tower");
    }
    is_tapped[tapped[i]] = true;
    const ModuleBuilder merger(tower.under(fmt::format("{}.{}", names.deepstack_list, i)), job.projector,
                               fmt::format("v.deepstack.{}.", tapped[i]));
    merger.copy_weight_and_bias("norm", names.norm, {merged});
    merger.copy_weight_and_bias("fc1", names.first, {merged, merged});
    merger.copy_weight_and_bias("fc2", names.second, {tower.text_hidden, merged});
  }
  tower.set("is_deepstack_layers", is_tapped);
}

}  // namespace togguf::families
