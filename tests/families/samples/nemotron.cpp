#include "tests/families/samples/parts.h"

namespace togguf::test {
namespace {

void add_nemotron_samples(FamilySamples& all) {
  const auto nemotron = [](const TensorList& network) {
    return TinyModel("NemotronHForCausalLM")
        .without_key("num_hidden_layers")
        .config(R"("mamba_num_heads": 4,
        "mamba_head_dim": 3, "n_groups": 2, "ssm_state_size": 2)")
        .tensors({{"model.embeddings.weight", {32, 16}, {"token_embd.weight"}},
                  {"model.norm_f.weight", {16}, {"output_norm.weight"}},
                  {"lm_head.weight", {32, 16}, {"output.weight"}}})
        .layers({0, 1, 2}, {{"norm.weight", {16}, {"attn_norm.weight"}}})
        .layers({1}, renamed(kAttention, "self_attn", "mixer"))
        .layers({2}, network)
        .layers({0}, {{"mixer.in_proj.weight", {36, 16}, {"ssm_in.weight"}},
                      {"mixer.conv1d.weight", {20, 1, 4}, {"ssm_conv1d.weight"}},
                      {"mixer.conv1d.bias", {20}, {"ssm_conv1d.bias"}},
                      {"mixer.dt_bias", {4}, {"ssm_dt.bias"}},
                      {"mixer.A_log", {4}, {"ssm_a"}},
                      {"mixer.D", {4}, {"ssm_d"}},
                      {"mixer.norm.weight", {12}, {"ssm_norm.weight"}},
                      {"mixer.out_proj.weight", {16, 12}, {"ssm_out.weight"}}});
  };
  all.push_back({"nemotron_h",
                 nemotron({{"mixer.up_proj.weight", {24, 16}, {"ffn_up.weight"}},
                           {"mixer.down_proj.weight", {16, 24}, {"ffn_down.weight"}}})
                     .config(R"("hybrid_override_pattern": "M*-")")
                     .renamed("model.", "backbone."),
                 {{"block_count", "3"},
                  {"attention.head_count_kv", "0,1,0"},
                  {"feed_forward_length", "0,0,24"},
                  {"ssm.inner_size", "12"},
                  {"expert_count", "absent"}}});
  all.push_back({"nemotron_h_moe",
                 nemotron({{"mixer.gate.weight", {4, 16}, {"ffn_gate_inp.weight"}},
                           {"mixer.experts.#.up_proj.weight", {6, 10}, {"ffn_up_exps.weight"}},
                           {"mixer.experts.#.down_proj.weight", {10, 6}, {"ffn_down_exps.weight"}},
                           {"mixer.gate.e_score_correction_bias", {4}, {"exp_probs_b.bias"}},
                           {"mixer.shared_experts.up_proj.weight", {7, 16}, {"ffn_up_shexp.weight"}},
                           {"mixer.shared_experts.down_proj.weight", {16, 7}, {"ffn_down_shexp.weight"}},
                           {"mixer.fc1_latent_proj.weight", {10, 16}, {"ffn_latent_down.weight"}},
                           {"mixer.fc2_latent_proj.weight", {16, 10}, {"ffn_latent_up.weight"}}})
                     .config(kExpertConfig)
                     .config(R"("layers_block_type": ["mamba", "full_attention", "moe"], "moe_latent_size": 10,
                         "moe_shared_expert_intermediate_size": 7)"),
                 {{"feed_forward_length", "0,0,6"},
                  {"moe_latent_size", "10"},
                  {"expert_shared_feed_forward_length", "7"},
                  {"expert_weights_norm", "1"}}});
}

void add_nemotron_towers(TowerSamples& all) {
  TinyModel nemotron = sample("nemotron_h").wrapped("NemotronH_Nano_VL_V2");
  nemotron.settings["llm_config"] = nemotron.settings.extract("text_config").mapped();
  nemotron.renamed("backbone.", "language_model.backbone.")
      .renamed("lm_head", "language_model.lm_head")
      .config(R"("force_image_size": 8, "projector_hidden_size": 10)")
      .tensors(biased(kPlainMlp + TensorList{{"norm1", {8}, {"ln1"}},
                                             {"norm2", {8}, {"ln2"}},
                                             {"attn.qkv", {24, 8}, {"attn_qkv"}},
                                             {"attn.proj", {8, 8}, {"attn_out"}}}),
               "vision_model.radio_model.model.blocks.0.", "v.blk.0.")
      .tensors({{"embedder.weight", {8, 12}, {"v.patch_embd.weight"}},
                {"cls_token.token", {3, 8}, {"v.class_embd"}},
                {"pos_embed", {1, 16, 8}, {"v.position_embd.weight"}}},
               "vision_model.radio_model.model.patch_generator.")
      .tensors({{"mlp1.0.weight", {32}, {"mm.model.mlp.0.weight"}},
                {"mlp1.1.weight", {10, 32}, {"mm.model.mlp.1.weight"}},
                {"mlp1.3.weight", {16, 10}, {"mm.model.mlp.3.weight"}},
                {"vision_model.radio_model.input_conditioner.norm_mean", {3, 1, 1}}});
  all.push_back(
      {"nemotron_vl",
       nemotron,
       kTowerSizes,
       {{"projector_type", "nemotron_v2_vl"}, {"vision.projector.scale_factor", "2"}, {"vision.image_size", "8"}},
       {{"block_count", "3"}}});
}

const SampleRegistration kNemotronSamples(add_nemotron_samples, add_nemotron_towers);

}  // namespace
}  // namespace togguf::test
