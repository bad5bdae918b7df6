#include "tests/families/samples/parts.h"

namespace togguf::test {
namespace {

void add_glm_samples(FamilySamples& all) {
  all.push_back({"glm4_moe",
                 sparse_decoder_of("Glm4MoeForCausalLM", {})
                     .config(R"("num_nextn_predict_layers": 1)")
                     .layers({0, 1, 2}, kPostNorms + kAttention)
                     .layers({0}, kMlp)
                     .layers({1, 2}, kDeepSeekExperts + kSelectionBias)
                     .layers({2}, {{"eh_proj.weight", {16, 32}, {"nextn.eh_proj.weight"}},
                                   {"enorm.weight", {16}, {"nextn.enorm.weight"}},
                                   {"hnorm.weight", {16}, {"nextn.hnorm.weight"}}}),
                 {{"block_count", "3"},
                  {"nextn_predict_layers", "1"},
                  {"rope.dimension_count", "4"},
                  {"expert_gating_func", "2"}}});
}

void add_glm_towers(TowerSamples& all) {
  all.push_back({"glm_ocr",
                 sample("llama")
                     .without("mlp.")
                     .layers({0, 1}, {{"mlp.gate_up_proj.weight", {48, 16}, {"ffn_up.weight"}},
                                      {"mlp.down_proj.weight", {16, 24}, {"ffn_down.weight"}},
                                      {"post_self_attn_layernorm.weight", {16}, {"post_attention_norm.weight"}},
                                      {"post_mlp_layernorm.weight", {16}, {"post_ffw_norm.weight"}}})
                     .config(R"("rope_parameters": {"mrope_section": [1, 1, 1], "partial_rotary_factor": 0.75})")
                     .wrapped("GlmOcrForConditionalGeneration")
                     .tensors(biased(kGatedMlp + TensorList{{"attn.qkv", {24, 8}, {"attn_qkv"}},
                                                            {"attn.proj", {8, 8}, {"attn_out"}}}) +
                                  TensorList{{"norm1.weight", {8}, {"ln1.weight"}},
                                             {"norm2.weight", {8}, {"ln2.weight"}},
                                             {"attn.q_norm.weight", {4}, {"attn_q_norm.weight"}},
                                             {"attn.k_norm.weight", {4}, {"attn_k_norm.weight"}}},
                              "model.visual.blocks.0.", "v.blk.0.")
                     .tensors(kTwoFrames +
                                  biased({{"downsample", {16, 8, 2, 2}, {"mm.patch_merger"}},
                                          {"merger.post_projection_norm", {16}, {"mm.post_norm"}}}) +
                                  TensorList{{"patch_embed.proj.bias", {8}, {"v.patch_embd.bias"}},
                                             {"post_layernorm.weight", {8}, {"v.post_ln.weight"}},
                                             {"merger.proj.weight", {16, 16}, {"mm.model.fc.weight"}},
                                             {"merger.gate_proj.weight", {48, 16}, {"mm.gate.weight"}},
                                             {"merger.up_proj.weight", {48, 16}, {"mm.up.weight"}},
                                             {"merger.down_proj.weight", {16, 48}, {"mm.down.weight"}}},
                              "model.visual."),
                 kTowerSizes,
                 {{"projector_type", "glm4v"}, {"use_silu", "1"}, {"vision.attention.layer_norm_epsilon", "1e-05"}},
                 {{"rope.dimension_count", "6"}, {"rope.dimension_sections", "1,1,1,0"}}});
}

const SampleRegistration kGlmSamples(add_glm_samples, add_glm_towers);

}  // namespace
}  // namespace togguf::test
