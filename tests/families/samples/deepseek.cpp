#include "tests/families/samples/parts.h"

namespace togguf::test {
namespace {

void add_deepseek_samples(FamilySamples& all) {
  const TensorList latent =
      kNorms + TensorList{{"self_attn.kv_a_proj_with_mqa.weight", {9, 16}, {"attn_kv_a_mqa.weight"}},
                          {"self_attn.kv_a_layernorm.weight", {5}, {"attn_kv_a_norm.weight"}},
                          {"self_attn.kv_b_proj.weight", {10, 5}, {"attn_k_b.weight", "attn_v_b.weight"}},
                          {"self_attn.o_proj.weight", {16, 6}, {"attn_output.weight"}}};
  const TensorList low_rank = latent + TensorList{{"self_attn.q_a_proj.weight", {7, 16}, {"attn_q_a.weight"}},
                                                  {"self_attn.q_a_layernorm.weight", {7}, {"attn_q_a_norm.weight"}},
                                                  {"self_attn.q_b_proj.weight", {12, 7}, {"attn_q_b.weight"}}};
  const auto deepseek = [&](std::string_view architecture, const TensorList& block, const TensorList& bias) {
    return sparse_decoder_of(architecture, block).layers({0}, kMlp).layers({1}, kDeepSeekExperts + bias).config(R"(
        "q_lora_rank": 7, "kv_lora_rank": 5, "qk_nope_head_dim": 2, "qk_rope_head_dim": 4, "v_head_dim": 3,
        "first_k_dense_replace": 1, "n_shared_experts": 1)");
  };
  all.push_back({"deepseek_v2",
                 deepseek("DeepseekV2ForCausalLM",
                          latent + TensorList{{"self_attn.q_proj.weight", {12, 16}, {"attn_q.weight"}}}, {})
                     .config(R"("q_lora_rank": null)"),
                 {{"attention.q_lora_rank", "0"},
                  {"expert_gating_func", "1"},
                  {"expert_weights_norm", "0"},
                  {"expert_group_count", "1"}}});
  all.push_back({"deepseek_v3",
                 deepseek("DeepseekV3ForCausalLM", low_rank, kSelectionBias).config(R"("n_group": 2,
      "topk_group": 1, "max_position_embeddings": 163840, "original_max_position_embeddings": 4096,
      "rope_scaling": {"type": "yarn", "factor": 40, "mscale": 1, "mscale_all_dim": 1})"),
                 {{"attention.head_count_kv", "1"},
                  {"attention.key_length", "9"},
                  {"attention.value_length", "5"},
                  {"attention.key_length_mla", "6"},
                  {"attention.value_length_mla", "3"},
                  {"attention.q_lora_rank", "7"},
                  {"attention.kv_lora_rank", "5"},
                  {"rope.dimension_count", "4"},
                  {"rope.scaling.yarn_log_multiplier", "0.1"},
                  {"rope.scaling.attn_factor", "absent"},
                  {"leading_dense_block_count", "1"},
                  {"expert_gating_func", "2"},
                  {"expert_weights_norm", "1"},
                  {"expert_weights_scale", "2.5"},
                  {"expert_group_count", "2"},
                  {"expert_group_used_count", "1"},
                  {"expert_shared_count", "1"}}});
  all.push_back({"glm4_moe_lite",
                 deepseek("Glm4MoeLiteForCausalLM", low_rank, kSelectionBias),
                 {{"expert_gating_func", "2"}, {"expert_weights_scale", "1.8"}}});
}

void add_deepseek_towers(TowerSamples& all) {
  TinyModel deepseek = sample("glm4_moe").without("layers.2.").without("e_score");
  deepseek.without_key("num_nextn_predict_layers")
      .config(R"("architectures": ["DeepseekOCRForCausalLM"], "use_mla": false, "num_key_value_heads": 2,
          "first_k_dense_replace": 1, "n_shared_experts": 1)")
      .layers({0, 1}, {{"self_attn.k_proj.weight", {16, 16}, {"attn_k.weight"}},
                       {"self_attn.v_proj.weight", {16, 16}, {"attn_v.weight"}},
                       {"post_attention_layernorm.weight", {16}, {"ffn_norm.weight"}}})
      .tensors(biased({{"layer_norm1", {8}, {"ln1"}},
                       {"layer_norm2", {8}, {"ln2"}},
                       {"self_attn.qkv_proj", {24, 8}, {"attn_qkv"}},
                       {"self_attn.out_proj", {8, 8}, {"attn_out"}},
                       {"mlp.fc1", {32, 8}, {"ffn_up"}},
                       {"mlp.fc2", {8, 32}, {"ffn_down"}}}),
               "model.vision_model.transformer.layers.0.", "v.blk.0.")
      .tensors(biased({{"pre_layrnorm", {8}, {"v.pre_ln"}}}) +
                   TensorList{{"embeddings.class_embedding", {8}, {"v.class_embd"}},
                              {"embeddings.patch_embedding.weight", {8, 3, 2, 2}, {"v.patch_embd.weight"}},
                              {"embeddings.position_embedding.weight", {257, 8}, {"v.position_embd.weight"}}},
               "model.vision_model.")
      .tensors(biased({{"patch_embed.proj", {2, 3, 16, 16}, {"patch_embd"}},
                       {"neck.1", {3}, {"neck.1"}},
                       {"neck.3", {3}, {"neck.3"}}}) +
                   TensorList{{"pos_embed", {1, 64, 64, 2}, {"pos_embd.weight"}},
                              {"neck.0.weight", {3, 2, 1, 1}, {"neck.0.weight"}},
                              {"neck.2.weight", {3, 3, 3, 3}, {"neck.2.weight"}},
                              {"net_2.weight", {4, 3, 3, 3}, {"net_2.weight"}},
                              {"net_3.weight", {8, 4, 3, 3}, {"net_3.weight"}}},
               "model.sam_model.", "v.sam.")
      .tensors(
          biased({{"projector.layers", {16, 16}, {"mm.model.fc"}}}) +
              TensorList{{"image_newline", {16}, {"v.image_newline"}}, {"view_seperator", {16}, {"v.view_seperator"}}},
          "model.");
  for (int i = 0; i < 12; ++i) {
    const uint64_t offsets = i % 3 == 2 ? 127 : 27;
    deepseek.tensors(biased({{"norm1", {2}, {"pre_ln"}},
                             {"norm2", {2}, {"post_ln"}},
                             {"attn.qkv", {6, 2}, {"attn.qkv"}},
                             {"attn.proj", {2, 2}, {"attn.out"}},
                             {"mlp.lin1", {8, 2}, {"mlp.lin1"}},
                             {"mlp.lin2", {2, 8}, {"mlp.lin2"}}}) +
                         TensorList{{"attn.rel_pos_h", {offsets, 2}, {"attn.pos_h.weight"}},
                                    {"attn.rel_pos_w", {offsets, 2}, {"attn.pos_w.weight"}}},
                     fmt::format("model.sam_model.blocks.{}.", i), fmt::format("v.sam.blk.{}.", i));
  }
  all.push_back({"deepseek_ocr",
                 deepseek,
                 R"("width": {"sam_vit_b": {"width": 2, "heads": 1, "layers": 12},
                     "clip-l-14-224": {"width": 8, "heads": 2, "layers": 1, "image_size": 32, "patch_size": 2}})",
                 {{"projector_type", "deepseekocr"},
                  {"vision.sam.block_count", "12"},
                  {"vision.sam.embedding_length", "2"},
                  {"vision.window_size", "14"}},
                 {{"leading_dense_block_count", "1"}, {"expert_shared_count", "1"}}});
}

const SampleRegistration kDeepseekSamples(add_deepseek_samples, add_deepseek_towers);

}  // namespace
}  // namespace togguf::test
