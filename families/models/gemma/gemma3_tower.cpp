#include "families/blocks/tower.h"

namespace togguf::families {

// SigLIP, then average pooling, a norm and one projection.
void gemma3_tower(const TowerJob& job) {
  const TowerBuilder tower(job, "gemma3", "vision_tower", R"({
      "hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 12,
      "image_size": 224, "patch_size": 16, "hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6})");
  tower.require_widening_feed_forward();
  const uint64_t side = tower.set_image_size(tower.config().at("image_size"));
  const Json tokens = Config(job.source.config(), R"({"mm_tokens_per_image": 256})").at("mm_tokens_per_image");
  if (side % grid_side(tokens) != 0) throw tokens.error("does not divide the image's patches evenly");
  tower.set_count("projector.scale_factor", side / grid_side(tokens));

  const ModuleBuilder embeddings = add_siglip(tower);
  tower.add("v.patch_embd.weight",
            embeddings.take("patch_embedding.weight", {tower.hidden, kColors, tower.patch, tower.patch}),
            TensorType::F32);
  embeddings.copy("v.patch_embd.bias", "patch_embedding.bias", {tower.hidden});
  embeddings.copy_weight("v.position_embd", "position_embedding", {side * side, tower.hidden});

  const ModuleBuilder projector = tower.sibling("multi_modal_projector");
  tower.add("mm.soft_emb_norm.weight", projector.take("mm_soft_emb_norm.weight", {tower.hidden}).plus(1));
  // llama.cpp transposes this one as it runs, which not every backend can do in BF16 and none in blocks.
  tower.add("mm.input_projection.weight",
            projector.take("mm_input_projection_weight", {tower.hidden, tower.text_hidden}), TensorType::F16);
}

}  // namespace togguf::families
