#pragma once

#include "tests/families/samples/samples.h"

// What the lineages' samples share: tensors as transformers saves them, and the names that llama.cpp loads them by.
namespace togguf::test {

inline const std::vector<int> kBoth = {0, 1};

inline const TensorList kTiedEnds = {{"model.embed_tokens.weight", {32, 16}, {"token_embd.weight"}},
                                     {"model.norm.weight", {16}, {"output_norm.weight"}}};
inline const TensorList kEnds = kTiedEnds + TensorList{{"lm_head.weight", {32, 16}, {"output.weight"}}};
inline const TensorList kNorms = {{"input_layernorm.weight", {16}, {"attn_norm.weight"}},
                                  {"post_attention_layernorm.weight", {16}, {"ffn_norm.weight"}}};
inline const TensorList kPostNorms = {{"input_layernorm.weight", {16}, {"attn_norm.weight"}},
                                      {"post_attention_layernorm.weight", {16}, {"post_attention_norm.weight"}}};
inline const TensorList kGemmaNorms =
    kPostNorms + TensorList{{"pre_feedforward_layernorm.weight", {16}, {"ffn_norm.weight"}},
                            {"post_feedforward_layernorm.weight", {16}, {"post_ffw_norm.weight"}}};
inline const TensorList kAttention = {{"self_attn.q_proj.weight", {16, 16}, {"attn_q.weight"}},
                                      {"self_attn.k_proj.weight", {8, 16}, {"attn_k.weight"}},
                                      {"self_attn.v_proj.weight", {8, 16}, {"attn_v.weight"}},
                                      {"self_attn.o_proj.weight", {16, 16}, {"attn_output.weight"}}};
inline const TensorList kQkvBias = {{"self_attn.q_proj.bias", {16}, {"attn_q.bias"}},
                                    {"self_attn.k_proj.bias", {8}, {"attn_k.bias"}},
                                    {"self_attn.v_proj.bias", {8}, {"attn_v.bias"}}};
inline const TensorList kQkNorm = {{"self_attn.q_norm.weight", {8}, {"attn_q_norm.weight"}},
                                   {"self_attn.k_norm.weight", {8}, {"attn_k_norm.weight"}}};
inline const TensorList kWholeQkNorm = {{"self_attn.q_norm.weight", {16}, {"attn_q_norm.weight"}},
                                        {"self_attn.k_norm.weight", {8}, {"attn_k_norm.weight"}}};
inline const TensorList kMlp = {{"mlp.gate_proj.weight", {24, 16}, {"ffn_gate.weight"}},
                                {"mlp.up_proj.weight", {24, 16}, {"ffn_up.weight"}},
                                {"mlp.down_proj.weight", {16, 24}, {"ffn_down.weight"}}};
inline const TensorList kExperts = {{"mlp.gate.weight", {4, 16}, {"ffn_gate_inp.weight"}},
                                    {"mlp.experts.#.gate_proj.weight", {6, 16}, {"ffn_gate_exps.weight"}},
                                    {"mlp.experts.#.up_proj.weight", {6, 16}, {"ffn_up_exps.weight"}},
                                    {"mlp.experts.#.down_proj.weight", {16, 6}, {"ffn_down_exps.weight"}}};
inline const TensorList kNumberedExperts = {{"mlp.gate.weight", {4, 16}, {"ffn_gate_inp.weight"}},
                                            {"mlp.experts.#.w1.weight", {6, 16}, {"ffn_gate_exps.weight"}},
                                            {"mlp.experts.#.w3.weight", {6, 16}, {"ffn_up_exps.weight"}},
                                            {"mlp.experts.#.w2.weight", {16, 6}, {"ffn_down_exps.weight"}}};
inline const TensorList kSharedExpert = {{"mlp.shared_expert.gate_proj.weight", {6, 16}, {"ffn_gate_shexp.weight"}},
                                         {"mlp.shared_expert.up_proj.weight", {6, 16}, {"ffn_up_shexp.weight"}},
                                         {"mlp.shared_expert.down_proj.weight", {16, 6}, {"ffn_down_shexp.weight"}}};
inline const TensorList kQwenExperts =
    kExperts + kSharedExpert + TensorList{{"mlp.shared_expert_gate.weight", {1, 16}, {"ffn_gate_inp_shexp.weight"}}};
inline const TensorList kDeepSeekExperts = kExperts + renamed(kSharedExpert, "shared_expert", "shared_experts");
inline const TensorList kSelectionBias = {{"mlp.gate.e_score_correction_bias", {4}, {"exp_probs_b.bias"}}};
inline constexpr std::string_view kExpertConfig =
    R"("num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 6,
    "shared_expert_intermediate_size": 6)";
inline const TensorList kLlamaBlock = kNorms + kAttention + kMlp;
inline constexpr std::string_view kNarrowExperts = R"("intermediate_size": 6)";

inline TinyModel decoder_of(std::string_view architecture, const TensorList& ends, const TensorList& block) {
  return TinyModel(architecture).tensors(ends).layers(kBoth, block);
}

inline TinyModel sparse_decoder_of(std::string_view architecture, const TensorList& block) {
  return decoder_of(architecture, kEnds, block).config(kExpertConfig);
}

inline const std::string kTowerSizes = R"("hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 1,
    "num_attention_heads": 2, "patch_size": 2, "image_size": 8)";
// Modules, for biased().
inline const TensorList kSplitQkv = {{"self_attn.q_proj", {8, 8}, {"attn_q"}},
                                     {"self_attn.k_proj", {8, 8}, {"attn_k"}},
                                     {"self_attn.v_proj", {8, 8}, {"attn_v"}}};
inline const TensorList kPlainMlp = {{"mlp.fc1", {12, 8}, {"ffn_up"}}, {"mlp.fc2", {8, 12}, {"ffn_down"}}};
inline const TensorList kGatedMlp = {{"mlp.gate_proj", {12, 8}, {"ffn_gate"}},
                                     {"mlp.up_proj", {12, 8}, {"ffn_up"}},
                                     {"mlp.down_proj", {8, 12}, {"ffn_down"}}};
inline const TensorList kTwoFrames = {
    {"patch_embed.proj.weight", {8, 3, 2, 2, 2}, {"v.patch_embd.weight", "v.patch_embd.weight.1"}}};

inline TinyModel with_siglip(TinyModel model) {
  return model
      .tensors(biased(kSplitQkv + kPlainMlp +
                      TensorList{{"self_attn.out_proj", {8, 8}, {"attn_out"}},
                                 {"layer_norm1", {8}, {"ln1"}},
                                 {"layer_norm2", {8}, {"ln2"}}}),
               "vision_tower.vision_model.encoder.layers.0.", "v.blk.0.")
      .tensors(biased({{"post_layernorm", {8}, {"v.post_ln"}}}) +
                   TensorList{{"embeddings.position_embedding.weight", {16, 8}, {"v.position_embd.weight"}},
                              {"head.probe", {8}}},
               "vision_tower.vision_model.");
}

}  // namespace togguf::test
