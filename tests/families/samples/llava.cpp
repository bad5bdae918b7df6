#include "base/text.h"
#include "tests/families/samples/parts.h"

namespace togguf::test {
namespace {

const std::string kSiglipSizes = kTowerSizes + R"(, "model_type": "siglip_vision_model")";

TinyModel with_siglip_grid(std::string_view language, std::string_view architecture) {
  return with_siglip(sample(language).wrapped(architecture))
      .tensors(biased({{"vision_tower.vision_model.embeddings.patch_embedding", {8, 3, 2, 2}, {"v.patch_embd"}}}));
}

// The projectors have heads of 64, so every 8 of the tower becomes that.
TinyModel granite_vision_sample() {
  TinyModel model = with_siglip_grid("llama", "Granite4VisionForConditionalGeneration").config(R"(
      "vision_feature_select_strategy": "full", "downsample_rate": "1/2", "image_grid_pinpoints": [[8, 16]],
      "deepstack_layer_map": [[-1, 1]], "spatial_target_layers": [0], "qformer_config": {"intermediate_size": 4})");
  for (auto& [name, tensor] : model.stored) {
    if (!name.starts_with("vision_tower.")) continue;
    for (uint64_t& size : tensor.shape) size = size == 8 ? 64 : size;
  }
  TensorList layer = {{"intermediate_query.dense", {4, 64}, {"ffn_up"}},
                      {"output_query.dense", {64, 4}, {"ffn_down"}},
                      {"output_query.LayerNorm", {64}, {"ffn_norm"}}};
  const auto attention = [](const std::string& module, const std::string& target) {
    return TensorList{{module + ".attention.query", {64, 64}, {target + "_q"}},
                      {module + ".attention.key", {64, 64}, {target + "_k"}},
                      {module + ".attention.value", {64, 64}, {target + "_v"}},
                      {module + ".output.dense", {64, 64}, {target + "_out"}},
                      {module + ".output.LayerNorm", {64}, {target + "_norm"}}};
  };
  layer = layer + attention("attention", "self_attn") + attention("crossattention", "cross_attn");
  const TensorList outside = biased({{"norm", {64}, {"norm"}},
                                     {"qformer.layernorm", {64}, {"post_norm"}},
                                     {"out_linear", {16, 64}, {"linear"}}}) +
                             TensorList{{"query", {1, 1, 64}, {"query"}}, {"image_positions", {1, 4, 64}, {"img_pos"}}};
  const auto add = [&](const std::string& module, std::string_view target) {
    model.tensors(outside, module, target).tensors(biased(layer), module + "qformer.encoder.layer.0.", target);
  };
  add("model.spatial_projectors.0.", "v.proj_blk.0.");
  add("model.layerwise_projectors.0.", "v.proj_blk.1.");
  return model.tensors({{"model.image_newline", {16}, {"v.image_newline"}}, {"model.spatial_projectors.3.query", {1}}});
}

void add_llava_towers(TowerSamples& all) {
  all.push_back({"llava",
                 with_siglip_grid("llama", "LlavaForConditionalGeneration")
                     .config(R"("vision_feature_layer": -1, "vision_feature_select_strategy": "full")")
                     .tensors(biased({{"vision_tower.vision_model.post_layernorm", {8}}}))
                     .tensors(biased({{"linear_1", {16, 8}, {"mm.0"}}, {"linear_2", {16, 16}, {"mm.2"}}}),
                              "multi_modal_projector."),
                 kSiglipSizes,
                 {{"projector_type", "mlp"}, {"vision.feature_layer", "1"}}});
  all.push_back({"idefics3",
                 with_siglip_grid("llama", "Idefics3ForConditionalGeneration")
                     .renamed("model.layers.", "model.text_model.layers.")
                     .renamed("model.embed_tokens.", "model.text_model.embed_tokens.")
                     .renamed("model.norm.", "model.text_model.norm.")
                     .renamed("vision_tower.", "model.")
                     .tensors({{"model.connector.modality_projection.proj.weight", {16, 32}, {"mm.model.fc.weight"}}}),
                 kTowerSizes,
                 {{"projector_type", "idefics3"},
                  {"vision.projector.scale_factor", "2"},
                  {"vision.preproc_image_size", "1456"}}});
  all.push_back({"cohere2_vision",
                 with_siglip_grid("command_r7b", "Cohere2VisionForConditionalGeneration")
                     .config(R"("alignment_intermediate_size": 20)")
                     .tensors(biased({{"linear_1", {20, 32}, {"mm.1"}}, {"linear_2", {16, 10}, {"mm.2"}}}),
                              "multi_modal_projector."),
                 kSiglipSizes,
                 {{"projector_type", "cohere2v"}, {"vision.preproc_max_tiles", "12"}}});
  all.push_back({"granite4_vision",
                 granite_vision_sample(),
                 replace_all(kSiglipSizes, R"("hidden_size": 8)", R"("hidden_size": 64)"),
                 {{"projector_type", "granite4_vision"},
                  {"vision.feature_layer", "0,0"},
                  {"vision.projector.spatial_offsets", "0,-1"},
                  {"vision.projector.window_side", "2"},
                  {"vision.image_grid_pinpoints", "16,8"}},
                 {{"deepstack_mapping", "-1,1"}}});
  all.push_back({"qwen2_vl",
                 sample("qwen2")
                     .config(R"("architectures": ["Qwen2VLForConditionalGeneration"],
                                "rope_scaling": {"type": "mrope", "mrope_section": [2, 1, 1]})")
                     .tensors(biased(kPlainMlp + TensorList{{"attn.qkv", {24, 8}, {"attn_q", "attn_k", "attn_v"}},
                                                            {"attn.proj", {8, 8}, {"attn_out"}},
                                                            {"norm1", {8}, {"ln1"}},
                                                            {"norm2", {8}, {"ln2"}}}),
                              "visual.blocks.0.", "v.blk.0.")
                     .tensors(kTwoFrames + biased({{"merger.ln_q", {8}, {"v.post_ln"}},
                                                   {"merger.mlp.0", {32, 32}, {"mm.0"}},
                                                   {"merger.mlp.2", {16, 32}, {"mm.2"}}}),
                              "visual."),
                 R"("embed_dim": 8, "hidden_size": 16, "mlp_ratio": 1.5, "depth": 1, "num_heads": 2, "patch_size": 2)",
                 {{"projector_type", "qwen2vl_merger"},
                  {"use_gelu", "absent"},
                  {"vision.embedding_length", "8"},
                  {"vision.feed_forward_length", "12"}}});
}

// Their language models have samples elsewhere.
const SampleRegistration kLlavaSamples([](FamilySamples&) {}, add_llava_towers);

}  // namespace
}  // namespace togguf::test
