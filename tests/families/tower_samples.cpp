// The tensors of each tower as transformers saves them, and the names that llama.cpp loads them by.

#include "tests/families/tower_samples.h"

#include <algorithm>

#include "base/text.h"

namespace togguf::test {
namespace {

// Gives each word of the form "source:shape>target" a weight and a bias.
std::string biased(std::string_view words) {
  std::string all;
  for (const std::string& word : words_of(words)) {
    const std::vector<std::string> fields = words_of(word, ":>");
    const std::string targets = fields[2] + ",";
    all += fmt::format("{0}~:{1}>{2} {0}.bias:{3}>{4} ", fields[0], fields[1], replace_all(targets, ",", "~,"),
                       words_of(fields[1], "x")[0], replace_all(targets, ",", ".bias,"));
  }
  return all;
}

const std::string kTowerSizes = R"("hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 1,
    "num_attention_heads": 2, "patch_size": 2, "image_size": 8)";
const std::string kSplitQkv = "self_attn.q_proj:8x8>attn_q self_attn.k_proj:8x8>attn_k self_attn.v_proj:8x8>attn_v ";
const std::string kPlainMlp = "mlp.fc1:12x8>ffn_up mlp.fc2:8x12>ffn_down ";
const std::string kGatedMlp = "mlp.gate_proj:12x8>ffn_gate mlp.up_proj:12x8>ffn_up mlp.down_proj:8x12>ffn_down ";
const std::string kTwoFrames = "patch_embed.proj~:8x3x2x2x2>v.patch_embd~,v.patch_embd~.1 ";

TinyModel with_siglip(TinyModel model) {
  return model
      .tensors(biased(kSplitQkv + kPlainMlp + "self_attn.out_proj:8x8>attn_out layer_norm1:8>ln1 layer_norm2:8>ln2"),
               "vision_tower.vision_model.encoder.layers.0.", "v.blk.0.")
      .tensors(
          biased("post_layernorm:8>v.post_ln") + "embeddings.position_embedding~:16x8>v.position_embd~ head.probe:8",
          "vision_tower.vision_model.");
}

TinyModel with_qwen3_tower(TinyModel model) {
  return model
      .tensors(biased(R"(norm1:8>ln1 norm2:8>ln2 attn.qkv:24x8>attn_qkv attn.proj:8x8>attn_out
          mlp.linear_fc1:12x8>ffn_up mlp.linear_fc2:8x12>ffn_down)"),
               "model.visual.blocks.0.", "v.blk.0.")
      .tensors(kTwoFrames + "patch_embed.proj.bias:8>v.patch_embd.bias pos_embed~:9x8>v.position_embd~ " +
                   biased("merger.norm:8>v.post_ln merger.linear_fc1:32x32>mm.0 merger.linear_fc2:16x32>mm.2"),
               "model.visual.");
}

void add_qwen_towers(std::vector<TowerSample>& all) {
  all.push_back({"qwen2_5_vl",
                 sample("qwen2")
                     .config(R"("architectures": ["Qwen2_5_VLForConditionalGeneration"],
                         "rope_scaling": {"type": "mrope", "mrope_section": [2, 1, 1]})")
                     .tensors(biased(kGatedMlp + "attn.qkv:24x8>attn_q,attn_k,attn_v attn.proj:8x8>attn_out") +
                                  "norm1~:8>ln1~ norm2~:8>ln2~",
                              "visual.blocks.0.", "v.blk.0.")
                     .tensors(kTwoFrames + "merger.ln_q~:8>v.post_ln~ " +
                                  biased("merger.mlp.0:32x32>mm.0 merger.mlp.2:16x32>mm.2"),
                              "visual."),
                 kTowerSizes + R"(, "fullatt_block_indexes": [0])",
                 "clip.projector_type=qwen2.5vl_merger clip.use_silu=1 .n_wa_pattern=1 .image_size=8",
                 "rope.dimension_sections=2,1,1,0 rope.freq_base=1e+06"});

  const std::string qwen3 = kTowerSizes + R"(, "num_position_embeddings": 9)";
  const auto with_deepstack = [](TinyModel model, std::string_view architecture) {
    return with_qwen3_tower(model.renamed("model.", "model.language_model.").wrapped(architecture))
        .tensors(biased("norm:32>norm linear_fc1:32x32>fc1 linear_fc2:16x32>fc2"),
                 "model.visual.deepstack_merger_list.0.", "v.deepstack.0.");
  };
  all.push_back({"qwen3_vl", with_deepstack(sample("qwen3"), "Qwen3VLForConditionalGeneration"),
                 qwen3 + R"(, "deepstack_visual_indexes": [0])",
                 "clip.projector_type=qwen3vl_merger clip.use_gelu=1 .is_deepstack_layers=1 .spatial_merge_size=2",
                 "n_deepstack_layers=1 rope.dimension_sections=24,20,20,0"});
  all.push_back({"qwen3_vl_moe", with_deepstack(sample("qwen3_moe"), "Qwen3VLMoeForConditionalGeneration"),
                 all.back().vision, ".is_deepstack_layers=1", "n_deepstack_layers=1 expert_count=4"});
  all.push_back({"qwen3_5", with_qwen3_tower(sample("qwen3_5_moe").wrapped("Qwen3_5MoeForConditionalGeneration")),
                 qwen3, "clip.projector_type=qwen3vl_merger .is_deepstack_layers=0", "n_deepstack_layers=absent"});
}

void add_gemma_towers(std::vector<TowerSample>& all) {
  all.push_back(
      {"gemma3",
       with_siglip(sample("gemma3").wrapped("Gemma3ForConditionalGeneration"))
           .config(R"("mm_tokens_per_image": 4)")
           .tensors(biased("vision_tower.vision_model.embeddings.patch_embedding:8x3x2x2>v.patch_embd"))
           .tensors("mm_soft_emb_norm~:8>mm.soft_emb_norm~ mm_input_projection_weight:8x16>mm.input_projection~",
                    "multi_modal_projector."),
       kTowerSizes, "clip.projector_type=gemma3 clip.use_gelu=1 .projector.scale_factor=2"});

  TinyModel gemma4 = sample("gemma4").wrapped("Gemma4ForConditionalGeneration");
  std::string block = R"(input_layernorm~:8>ln1~ post_attention_layernorm~:8>attn_post_norm~
      pre_feedforward_layernorm~:8>ln2~ post_feedforward_layernorm~:8>ffn_post_norm~ self_attn.q_norm~:4>attn_q_norm~
      self_attn.k_norm~:4>attn_k_norm~ )";
  for (const std::string& word : words_of(kSplitQkv + kGatedMlp + "self_attn.o_proj:8x8>attn_out")) {
    block += replace_all(word, ":", ".linear~:") + "~ ";
    for (const std::string& bound : words_of("input_min input_max output_min output_max")) {
      block += fmt::format("{0}.{2}:1>{1}.{2} ", words_of(word, ":>")[0], words_of(word, ":>")[2], bound);
    }
  }
  gemma4.tensors(block, "model.vision_tower.encoder.layers.0.", "v.blk.0.")
      .tensors(R"(patch_embedder.input_proj~:8x12>v.patch_embd~ std_bias:8>v.std_bias std_scale:8>v.std_scale
          patch_embedder.position_embedding_table:2x5x8>v.position_embd~)",
               "model.vision_tower.")
      .tensors("model.embed_vision.embedding_projection~:16x8>mm.input_projection~ model.audio_tower.norm~:8");
  all.push_back({"gemma4", gemma4, kTowerSizes + R"(, "head_dim": 4, "num_key_value_heads": 2, "standardize": true,
                     "use_clipped_linears": true, "position_embedding_size": 5, "pooling_kernel_size": 2)",
                 ".projector_type=gemma4v clip.use_gelu=1 .projector.scale_factor=2"});
}

void add_ocr_towers(std::vector<TowerSample>& all) {
  all.push_back(
      {"glm_ocr",
       sample("llama")
           .without("mlp.")
           .layers({0, 1}, R"(mlp.gate_up_proj~:48x16>ffn_up~ mlp.down_proj~:16x24>ffn_down~
               post_self_attn_layernorm~:16>post_attention_norm~ post_mlp_layernorm~:16>post_ffw_norm~)")
           .config(R"("rope_parameters": {"mrope_section": [1, 1, 1], "partial_rotary_factor": 0.75})")
           .wrapped("GlmOcrForConditionalGeneration")
           .tensors(biased(kGatedMlp + "attn.qkv:24x8>attn_qkv attn.proj:8x8>attn_out") +
                        "norm1~:8>ln1~ norm2~:8>ln2~ attn.q_norm~:4>attn_q_norm~ attn.k_norm~:4>attn_k_norm~",
                    "model.visual.blocks.0.", "v.blk.0.")
           .tensors(kTwoFrames +
                        biased("downsample:16x8x2x2>mm.patch_merger merger.post_projection_norm:16>mm.post_norm") +
                        R"(patch_embed.proj.bias:8>v.patch_embd.bias post_layernorm~:8>v.post_ln~
               merger.proj~:16x16>mm.model.fc~ merger.gate_proj~:48x16>mm.gate~ merger.up_proj~:48x16>mm.up~
               merger.down_proj~:16x48>mm.down~)",
                    "model.visual."),
       kTowerSizes, "clip.projector_type=glm4v clip.use_silu=1 .attention.layer_norm_epsilon=1e-05",
       "rope.dimension_count=6 rope.dimension_sections=1,1,1,0"});

  TinyModel deepseek = sample("glm4_moe").without("layers.2.").without("e_score");
  deepseek.without_key("num_nextn_predict_layers")
      .config(R"("architectures": ["DeepseekOCRForCausalLM"], "use_mla": false, "num_key_value_heads": 2,
          "first_k_dense_replace": 1, "n_shared_experts": 1)")
      .layers({0, 1}, R"(self_attn.k_proj~:16x16>attn_k~ self_attn.v_proj~:16x16>attn_v~
          post_attention_layernorm~:16>ffn_norm~)")
      .tensors(biased(R"(layer_norm1:8>ln1 layer_norm2:8>ln2 self_attn.qkv_proj:24x8>attn_qkv
          self_attn.out_proj:8x8>attn_out mlp.fc1:32x8>ffn_up mlp.fc2:8x32>ffn_down)"),
               "model.vision_model.transformer.layers.0.", "v.blk.0.")
      .tensors(biased("pre_layrnorm:8>v.pre_ln") + R"(embeddings.class_embedding:8>v.class_embd
          embeddings.patch_embedding~:8x3x2x2>v.patch_embd~ embeddings.position_embedding~:257x8>v.position_embd~)",
               "model.vision_model.")
      .tensors(biased("patch_embed.proj:2x3x16x16>patch_embd neck.1:3>neck.1 neck.3:3>neck.3") +
                   R"(pos_embed:1x64x64x2>pos_embd~ neck.0~:3x2x1x1>neck.0~ neck.2~:3x3x3x3>neck.2~
          net_2~:4x3x3x3>net_2~ net_3~:8x4x3x3>net_3~)",
               "model.sam_model.", "v.sam.")
      .tensors(biased("projector.layers:16x16>mm.model.fc") +
                   "image_newline:16>v.image_newline view_seperator:16>v.view_seperator",
               "model.");
  for (int i = 0; i < 12; ++i) {
    deepseek.tensors(
        biased(R"(norm1:2>pre_ln norm2:2>post_ln attn.qkv:6x2>attn.qkv attn.proj:2x2>attn.out
                         mlp.lin1:8x2>mlp.lin1 mlp.lin2:2x8>mlp.lin2)") +
            fmt::format("attn.rel_pos_h:{0}x2>attn.pos_h~ attn.rel_pos_w:{0}x2>attn.pos_w~", i % 3 == 2 ? 127 : 27),
        fmt::format("model.sam_model.blocks.{}.", i), fmt::format("v.sam.blk.{}.", i));
  }
  all.push_back({"deepseek_ocr", deepseek, R"("width": {"sam_vit_b": {"width": 2, "heads": 1, "layers": 12},
                     "clip-l-14-224": {"width": 8, "heads": 2, "layers": 1, "image_size": 32, "patch_size": 2}})",
                 "clip.projector_type=deepseekocr .sam.block_count=12 .sam.embedding_length=2 .window_size=14",
                 "leading_dense_block_count=1 expert_shared_count=1"});
}

void add_other_towers(std::vector<TowerSample>& all) {
  all.push_back({"lfm2_vl",
                 with_siglip(sample("lfm2").wrapped("Lfm2VlForConditionalGeneration"))
                     .config(R"("projector_hidden_size": 10)")
                     .tensors(biased("vision_tower.vision_model.embeddings.patch_embedding:8x12>v.patch_embd"))
                     .tensors(biased("layer_norm:32>mm.input_norm linear_1:10x32>mm.1 linear_2:16x10>mm.2"),
                              "multi_modal_projector."),
                 kTowerSizes + R"(, "num_patches": 16)", "clip.projector_type=lfm2 .projector.scale_factor=2"});
  all.push_back({"mistral3",
                 sample("ministral3")
                     .config(R"("model_type": "ministral3")")
                     .wrapped("Mistral3ForConditionalGeneration")
                     .tensors(R"(attention_norm~:16>ln1~ ffn_norm~:16>ln2~ attention.q_proj~:16x16>attn_q~
                         attention.k_proj~:16x16>attn_k~ attention.v_proj~:16x16>attn_v~
                         attention.o_proj~:16x16>attn_out~ feed_forward.gate_proj~:12x16>ffn_gate~
                         feed_forward.up_proj~:12x16>ffn_up~ feed_forward.down_proj~:16x12>ffn_down~)",
                              "vision_tower.transformer.layers.0.", "v.blk.0.")
                     .tensors("patch_conv~:16x3x2x2>v.patch_embd~ ln_pre~:16>v.pre_ln~", "vision_tower.")
                     .tensors(R"(norm~:16>mm.input_norm~ patch_merger.merging_layer~:16x64>mm.patch_merger~
                         linear_1~:16x16>mm.1~ linear_2~:16x16>mm.2~)",
                              "multi_modal_projector."),
                 replace_all(kTowerSizes, R"("hidden_size": 8)", R"("hidden_size": 16)"),
                 "clip.projector_type=pixtral .spatial_merge_size=2 .attention.layer_norm_epsilon=1e-05"});
  all.push_back({"llama4",
                 sample("llama4")
                     .wrapped("Llama4ForConditionalGeneration")
                     .tensors(biased(kSplitQkv + kPlainMlp + R"(self_attn.o_proj:8x8>attn_out input_layernorm:8>ln1
                         post_attention_layernorm:8>ln2)"),
                              "vision_model.model.layers.0.", "v.blk.0.")
                     .tensors(biased("layernorm_pre:8>v.pre_ln layernorm_post:8>v.post_ln") +
                                  R"(patch_embedding.linear~:8x12>v.patch_embd~ class_embedding:8>v.class_embd
                         positional_embedding_vlm:17x8>v.position_embd~ vision_adapter.mlp.fc1~:6x32>mm.model.mlp.1~
                         vision_adapter.mlp.fc2~:6x6>mm.model.mlp.2~)",
                              "vision_model.")
                     .tensors("multi_modal_projector.linear_1~:16x6>mm.model.fc~"),
                 kTowerSizes + R"(, "projector_input_dim": 6, "projector_output_dim": 6)",
                 "clip.projector_type=llama4 clip.use_gelu=1 .projector.scale_factor=2"});

  TinyModel nemotron = sample("nemotron_h").wrapped("NemotronH_Nano_VL_V2");
  nemotron.settings["llm_config"] = nemotron.settings.extract("text_config").mapped();
  nemotron.renamed("backbone.", "language_model.backbone.")
      .renamed("lm_head", "language_model.lm_head")
      .config(R"("force_image_size": 8, "projector_hidden_size": 10)")
      .tensors(biased(kPlainMlp + "norm1:8>ln1 norm2:8>ln2 attn.qkv:24x8>attn_qkv attn.proj:8x8>attn_out"),
               "vision_model.radio_model.model.blocks.0.", "v.blk.0.")
      .tensors("embedder~:8x12>v.patch_embd~ cls_token.token:3x8>v.class_embd pos_embed:1x16x8>v.position_embd~",
               "vision_model.radio_model.model.patch_generator.")
      .tensors(R"(mlp1.0~:32>mm.model.mlp.0~ mlp1.1~:10x32>mm.model.mlp.1~ mlp1.3~:16x10>mm.model.mlp.3~
          vision_model.radio_model.input_conditioner.norm_mean:3x1x1)");
  all.push_back({"nemotron_vl", nemotron, kTowerSizes,
                 "clip.projector_type=nemotron_v2_vl .projector.scale_factor=2 .image_size=8", "block_count=3"});
}

}  // namespace

const std::vector<TowerSample>& tower_samples() {
  static const std::vector<TowerSample> samples = [] {
    std::vector<TowerSample> all;
    for (const auto add : {add_qwen_towers, add_gemma_towers, add_ocr_towers, add_other_towers}) add(all);
    return all;
  }();
  return samples;
}

TowerSample tower_sample(std::string_view name) {
  return tower_samples().at(std::ranges::find(tower_samples(), name, &TowerSample::name) - tower_samples().begin());
}

}  // namespace togguf::test
