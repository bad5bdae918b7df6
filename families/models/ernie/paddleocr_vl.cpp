#include "families/blocks/activation.h"
#include "families/blocks/attention.h"
#include "families/blocks/pixel_limits.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

// ERNIE 4.5 with Qwen2-VL's RoPE.
void paddleocr_vl(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 103424, "hidden_size": 1024, "intermediate_size": 3072, "num_hidden_layers": 18,
    "num_attention_heads": 16, "num_key_value_heads": 2, "head_dim": 128, "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-5, "rope_theta": 500000, "tie_word_embeddings": true})";
  const DecoderBuilder decoder(source, model, "paddleocr", {.defaults = kDefaults});
  decoder.config().require_flag("use_bias", false);
  add_multimodal_rope(decoder, {}, {16, 24, 24});
  add_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer);
    add_feed_forward(layer);
  }
}

// SigLIP at the image's own resolution and with RoPE, then two layers over each 2 by 2 patches.
void paddleocr_vl_tower(const TowerJob& job) {
  const TowerBuilder tower(job, "paddleocr", "visual", R"({
      "hidden_size": 1152, "intermediate_size": 4304, "num_hidden_layers": 27, "num_attention_heads": 16,
      "image_size": 384, "patch_size": 14, "hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6})");
  // llama.cpp gives the merger the blocks' activation, and the model's is always GELU.
  require_gelu(tower, tower.config(), "hidden_act");
  tower.config().require_number("spatial_merge_size", 2);
  tower.require_rope_base(10000);
  set_pixel_limits(tower);
  const uint64_t side = tower.set_image_size(tower.config().at("image_size"));

  const ModuleBuilder embeddings = add_siglip(tower);
  embeddings.copy_weight_and_bias("v.patch_embd", "patch_embedding", {tower.hidden, kColors, tower.patch, tower.patch});
  embeddings.copy_weight("v.position_embd", "position_embedding", {side * side, tower.hidden});
  embeddings.drop("packing_position_embedding.weight");  // which the releases store and never use

  const ModuleBuilder merger = tower.sibling(tower.sibling("projector").empty() ? "mlp_AR" : "projector");
  const uint64_t merged = 4 * tower.hidden;
  merger.copy_weight_and_bias("mm.input_norm", "pre_norm", {tower.hidden});
  merger.copy_weight_and_bias("mm.1", "linear_1", {merged, merged});
  merger.copy_weight_and_bias("mm.2", "linear_2", {tower.text_hidden, merged});
  tower.notice("runtime-differs",
               fmt::format("llama.cpp smooths the tower's positions for an image with a side of less than {} pixels, "
                           "which the source model does not; no projector file can prevent that",
                           side * tower.patch));
}

const Registration kPaddleOcrVl = {
    Family{.name = "PaddleOCR-VL",
           .kind = FamilyKind::vision,
           .classes = {"PaddleOCRVLForConditionalGeneration"},
           .model_types = {"paddleocr_vl"},
           .architectures = {"paddleocr"},
           .convert = paddleocr_vl},
    Architecture{.name = "paddleocr",
                 .tensors = {.layer = {"attn_norm", "attn_output", "ffn_norm"}},
                 .towers = {.vision = paddleocr_vl_tower, .vision_modules = {"mlp_AR", "projector"}},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
