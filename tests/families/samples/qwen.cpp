#include "tests/families/samples/parts.h"

namespace togguf::test {
namespace {

TinyModel with_qwen3_tower(TinyModel model) {
  return model
      .tensors(biased({{"norm1", {8}, {"ln1"}},
                       {"norm2", {8}, {"ln2"}},
                       {"attn.qkv", {24, 8}, {"attn_qkv"}},
                       {"attn.proj", {8, 8}, {"attn_out"}},
                       {"mlp.linear_fc1", {12, 8}, {"ffn_up"}},
                       {"mlp.linear_fc2", {8, 12}, {"ffn_down"}}}),
               "model.visual.blocks.0.", "v.blk.0.")
      .tensors(kTwoFrames +
                   TensorList{{"patch_embed.proj.bias", {8}, {"v.patch_embd.bias"}},
                              {"pos_embed.weight", {9, 8}, {"v.position_embd.weight"}}} +
                   biased({{"merger.norm", {8}, {"v.post_ln"}},
                           {"merger.linear_fc1", {32, 32}, {"mm.0"}},
                           {"merger.linear_fc2", {16, 32}, {"mm.2"}}}),
               "model.visual.");
}

void add_qwen_samples(FamilySamples& all) {
  all.push_back(
      {"qwen2", decoder_of("Qwen2ForCausalLM", kEnds, kLlamaBlock + kQkvBias), {{"context_length", "32768"}}});
  all.push_back({"qwen3", decoder_of("Qwen3ForCausalLM", kEnds, kLlamaBlock + kQkNorm), {{"context_length", "32768"}}});
  all.push_back({"qwen2_moe",
                 sparse_decoder_of("Qwen2MoeForCausalLM", kNorms + kAttention + kQkvBias + kQwenExperts),
                 {{"expert_feed_forward_length", "6"}, {"expert_shared_feed_forward_length", "6"}}});
  all.push_back({"qwen3_moe",
                 sparse_decoder_of("Qwen3MoeForCausalLM", kNorms + kAttention + kQkNorm + kExperts)
                     .config(R"("norm_topk_prob": true)"),
                 {{"expert_count", "4"}, {"expert_used_count", "2"}, {"expert_feed_forward_length", "6"}}});
  const TensorList gated_attention =
      kAttention + kQkNorm + TensorList{{"self_attn.q_proj.weight", {32, 16}, {"attn_q.weight"}}};
  const auto qwen = [&](std::string_view architecture, const TensorList& inputs, const TensorList& network) {
    return decoder_of(architecture, kEnds, kPostNorms + network)
        .config(kExpertConfig)
        .config(R"(
        "full_attention_interval": 2, "linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 2,
        "linear_value_head_dim": 2)")
        .layers({1}, gated_attention)
        .layers({0}, inputs + TensorList{{"linear_attn.conv1d.weight", {16, 1, 4}, {"ssm_conv1d.weight"}},
                                         {"linear_attn.dt_bias", {4}, {"ssm_dt.bias"}},
                                         {"linear_attn.A_log", {4}, {"ssm_a"}},
                                         {"linear_attn.norm.weight", {2}, {"ssm_norm.weight"}},
                                         {"linear_attn.out_proj.weight", {16, 8}, {"ssm_out.weight"}}});
  };
  const TensorList separate = {{"linear_attn.in_proj_qkv.weight", {16, 16}, {"attn_qkv.weight"}},
                               {"linear_attn.in_proj_z.weight", {8, 16}, {"attn_gate.weight"}},
                               {"linear_attn.in_proj_b.weight", {4, 16}, {"ssm_beta.weight"}},
                               {"linear_attn.in_proj_a.weight", {4, 16}, {"ssm_alpha.weight"}}};
  all.push_back({"qwen3_next",
                 qwen("Qwen3NextForCausalLM",
                      {{"linear_attn.in_proj_qkvz.weight", {24, 16}, {"attn_qkv.weight", "attn_gate.weight"}},
                       {"linear_attn.in_proj_ba.weight", {8, 16}, {"ssm_ba.weight"}}},
                      kQwenExperts)
                     .tensors({{"mtp.fc.weight", {16, 32}}}),
                 {{"block_count", "2"},
                  {"full_attention_interval", "2"},
                  {"ssm.conv_kernel", "4"},
                  {"ssm.state_size", "2"},
                  {"ssm.group_count", "2"},
                  {"ssm.time_step_rank", "4"},
                  {"ssm.inner_size", "8"},
                  {"rope.dimension_count", "2"}}});
  all.push_back({"qwen3_5_moe",
                 qwen("Qwen3_5MoeForCausalLM", separate, kQwenExperts),
                 {{"block_count", "2"}, {"rope.dimension_sections", "11,11,10,0"}}});
  all.push_back({"qwen3_5",
                 qwen("Qwen3_5ForCausalLM", separate, kMlp)
                     .config(R"("mtp_num_hidden_layers": 1)")
                     .tensors(kPostNorms + gated_attention + kMlp, "mtp.layers.0.", "blk.2.")
                     .tensors({{"fc.weight", {16, 32}, {"eh_proj.weight"}},
                               {"pre_fc_norm_embedding.weight", {16}, {"enorm.weight"}},
                               {"pre_fc_norm_hidden.weight", {16}, {"hnorm.weight"}},
                               {"norm.weight", {16}, {"shared_head_norm.weight"}}},
                              "mtp.", "blk.2.nextn."),
                 {{"block_count", "3"}, {"nextn_predict_layers", "1"}}});
}

void add_qwen_towers(TowerSamples& all) {
  all.push_back(
      {"qwen2_5_vl",
       sample("qwen2")
           .config(R"("architectures": ["Qwen2_5_VLForConditionalGeneration"],
                         "rope_scaling": {"type": "mrope", "mrope_section": [2, 1, 1]})")
           .tensors(biased(kGatedMlp + TensorList{{"attn.qkv", {24, 8}, {"attn_q", "attn_k", "attn_v"}},
                                                  {"attn.proj", {8, 8}, {"attn_out"}}}) +
                        TensorList{{"norm1.weight", {8}, {"ln1.weight"}}, {"norm2.weight", {8}, {"ln2.weight"}}},
                    "visual.blocks.0.", "v.blk.0.")
           .tensors(kTwoFrames + TensorList{{"merger.ln_q.weight", {8}, {"v.post_ln.weight"}}} +
                        biased({{"merger.mlp.0", {32, 32}, {"mm.0"}}, {"merger.mlp.2", {16, 32}, {"mm.2"}}}),
                    "visual."),
       kTowerSizes + R"(, "fullatt_block_indexes": [0])",
       {{"projector_type", "qwen2.5vl_merger"},
        {"use_silu", "1"},
        {"vision.n_wa_pattern", "1"},
        {"vision.image_size", "8"}},
       {{"rope.dimension_sections", "2,1,1,0"}, {"rope.freq_base", "1e+06"}}});
  const std::string qwen3 = kTowerSizes + R"(, "num_position_embeddings": 9)";
  const auto with_deepstack = [](TinyModel model, std::string_view architecture) {
    return with_qwen3_tower(model.renamed("model.", "model.language_model.").wrapped(architecture))
        .tensors(
            biased({{"norm", {32}, {"norm"}}, {"linear_fc1", {32, 32}, {"fc1"}}, {"linear_fc2", {16, 32}, {"fc2"}}}),
            "model.visual.deepstack_merger_list.0.", "v.deepstack.0.");
  };
  all.push_back({"qwen3_vl",
                 with_deepstack(sample("qwen3"), "Qwen3VLForConditionalGeneration"),
                 qwen3 + R"(, "deepstack_visual_indexes": [0])",
                 {{"projector_type", "qwen3vl_merger"},
                  {"use_gelu", "1"},
                  {"vision.is_deepstack_layers", "1"},
                  {"vision.spatial_merge_size", "2"}},
                 {{"n_deepstack_layers", "1"}, {"rope.dimension_sections", "24,20,20,0"}}});
  all.push_back({"qwen3_vl_moe",
                 with_deepstack(sample("qwen3_moe"), "Qwen3VLMoeForConditionalGeneration"),
                 all.back().vision,
                 {{"vision.is_deepstack_layers", "1"}},
                 {{"n_deepstack_layers", "1"}, {"expert_count", "4"}}});
  all.push_back({"qwen3_5",
                 with_qwen3_tower(sample("qwen3_5_moe").wrapped("Qwen3_5MoeForConditionalGeneration")),
                 qwen3,
                 {{"projector_type", "qwen3vl_merger"}, {"vision.is_deepstack_layers", "0"}},
                 {{"n_deepstack_layers", "absent"}}});
}

const SampleRegistration kQwenSamples(add_qwen_samples, add_qwen_towers);

}  // namespace
}  // namespace togguf::test
