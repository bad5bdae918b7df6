#include "tests/families/samples/parts.h"

namespace togguf::test {
namespace {

void add_gemma_samples(FamilySamples& all) {
  const TensorList block = kGemmaNorms + kAttention + kMlp;
  constexpr std::string_view kScalar = R"("query_pre_attn_scalar": 8)";
  constexpr std::string_view kLayerTypes = R"("layer_types": ["sliding_attention", "full_attention"])";
  all.push_back(
      {"gemma", decoder_of("GemmaForCausalLM", kTiedEnds, kNorms + kAttention + kMlp), {{"context_length", "8192"}}});
  all.push_back({"gemma2",
                 decoder_of("Gemma2ForCausalLM", kTiedEnds, block).config(kScalar),
                 {{"attn_logit_softcapping", "50"},
                  {"final_logit_softcapping", "30"},
                  {"attention.sliding_window_pattern", "1,0"}}});
  all.push_back(
      {"gemma3",
       decoder_of("Gemma3ForCausalLM", kTiedEnds, block + kQkNorm).config(kScalar).config(kLayerTypes),
       {{"rope.freq_base", "1e+06"}, {"rope.freq_base_swa", "10000"}, {"attention.sliding_window_pattern", "2"}}});
  TinyModel gemma3n =
      decoder_of("Gemma3nForCausalLM", kTiedEnds,
                 block + kQkNorm +
                     TensorList{{"per_layer_input_gate.weight", {256, 16}, {"inp_gate.weight"}},
                                {"per_layer_projection.weight", {16, 256}, {"proj.weight"}},
                                {"post_per_layer_input_norm.weight", {16}, {"post_norm.weight"}},
                                {"altup.correction_coefs.weight", {4, 4}, {"altup_correct_coef.weight"}},
                                {"altup.correct_output_scale", {16}, {"altup_correct_scale.weight"}},
                                {"altup.prediction_coefs.weight", {16, 4}, {"altup_predict_coef.weight"}},
                                {"altup.modality_router.weight", {4, 16}, {"altup_router.weight"}},
                                {"altup.router_norm.weight", {16}, {"altup_router_norm.weight"}},
                                {"laurel.linear_left.weight", {64, 16}, {"laurel_l.weight"}},
                                {"laurel.linear_right.weight", {16, 64}, {"laurel_r.weight"}},
                                {"laurel.post_laurel_norm.weight", {16}, {"laurel_post_norm.weight"}}});
  gemma3n
      .config(R"("intermediate_size": [24, 24], "vocab_size_per_layer_input": 30, "num_kv_shared_layers": 0,
      "activation_sparsity_pattern": [0.95, 0.95])")
      .tensors({{"embed_tokens_per_layer.weight", {30, 512}, {"per_layer_token_embd.weight"}},
                {"per_layer_model_projection.weight", {512, 16}, {"per_layer_model_proj.weight"}},
                {"per_layer_projection_norm.weight", {256}, {"per_layer_proj_norm.weight"}},
                {"altup_projections.#.weight", {16, 16}, {"altup_proj.weight"}},
                {"altup_unembed_projections.#.weight", {16, 16}, {"altup_unembd_proj.weight"}}},
               "model.");
  all.push_back({"gemma3n",
                 gemma3n.without("projections.3"),
                 {{"feed_forward_length", "24,24"}, {"attention.sliding_window", "512"}}});
  TinyModel gemma4 =
      decoder_of("Gemma4ForCausalLM", kTiedEnds,
                 block + kQkNorm +
                     TensorList{{"layer_scalar", {1}, {"layer_output_scale.weight"}},
                                {"per_layer_input_gate.weight", {3, 16}, {"inp_gate.weight"}},
                                {"per_layer_projection.weight", {16, 3}, {"proj.weight"}},
                                {"post_per_layer_input_norm.weight", {16}, {"post_norm.weight"}},
                                {"router.proj.weight", {4, 16}, {"ffn_gate_inp.weight"}},
                                {"router.scale", {16}, {"ffn_gate_inp.scale"}},
                                {"router.per_expert_scale", {4}, {"ffn_down_exps.scale"}},
                                {"experts.gate_up_proj", {4, 12, 16}, {"ffn_gate_up_exps.weight"}},
                                {"experts.down_proj", {4, 16, 6}, {"ffn_down_exps.weight"}},
                                {"post_feedforward_layernorm_1.weight", {16}, {"post_ffw_norm_1.weight"}},
                                {"post_feedforward_layernorm_2.weight", {16}, {"post_ffw_norm_2.weight"}},
                                {"pre_feedforward_layernorm_2.weight", {16}, {"pre_ffw_norm_2.weight"}}});
  gemma4.config(kLayerTypes).config(R"("global_head_dim": 16, "num_global_key_value_heads": 2, "attention_k_eq_v": true,
      "hidden_size_per_layer_input": 3, "vocab_size_per_layer_input": 32, "enable_moe_block": true, "num_experts": 4,
      "top_k_experts": 2, "moe_intermediate_size": 6)");
  gemma4.without("1.self_attn")
      .layers({1}, {{"self_attn.q_proj.weight", {32, 16}, {"attn_q.weight"}},
                    {"self_attn.k_proj.weight", {32, 16}, {"attn_k.weight"}},
                    {"self_attn.o_proj.weight", {16, 32}, {"attn_output.weight"}},
                    {"self_attn.q_norm.weight", {16}, {"attn_q_norm.weight"}},
                    {"self_attn.k_norm.weight", {16}, {"attn_k_norm.weight"}}});
  gemma4.tensors({{"embed_tokens_per_layer.weight", {32, 6}, {"per_layer_token_embd.weight"}},
                  {"per_layer_projection_norm.weight", {3}, {"per_layer_proj_norm.weight"}},
                  {"per_layer_model_projection.weight", {6, 16}, {"per_layer_model_proj.weight"}}},
                 "model.");
  all.push_back({"gemma4",
                 gemma4,
                 {{"attention.head_count_kv", "1,2"},
                  {"attention.key_length", "16"},
                  {"attention.key_length_swa", "8"},
                  {"rope.dimension_count", "16"},
                  {"rope.dimension_count_swa", "8"},
                  {"rope.freq_base", "1e+06"},
                  {"rope.freq_base_swa", "10000"},
                  {"attention.sliding_window_pattern", "1,0"},
                  {"final_logit_softcapping", "0"},
                  {"expert_used_count", "2"}}});
}

void add_gemma_towers(TowerSamples& all) {
  all.push_back(
      {"gemma3",
       with_siglip(sample("gemma3").wrapped("Gemma3ForConditionalGeneration"))
           .config(R"("mm_tokens_per_image": 4)")
           .tensors(biased({{"vision_tower.vision_model.embeddings.patch_embedding", {8, 3, 2, 2}, {"v.patch_embd"}}}))
           .tensors({{"mm_soft_emb_norm.weight", {8}, {"mm.soft_emb_norm.weight"}},
                     {"mm_input_projection_weight", {8, 16}, {"mm.input_projection.weight"}}},
                    "multi_modal_projector."),
       kTowerSizes,
       {{"projector_type", "gemma3"}, {"use_gelu", "1"}, {"vision.projector.scale_factor", "2"}}});
  TinyModel gemma4 = sample("gemma4").wrapped("Gemma4ForConditionalGeneration");
  TensorList block = {{"input_layernorm.weight", {8}, {"ln1.weight"}},
                      {"post_attention_layernorm.weight", {8}, {"attn_post_norm.weight"}},
                      {"pre_feedforward_layernorm.weight", {8}, {"ln2.weight"}},
                      {"post_feedforward_layernorm.weight", {8}, {"ffn_post_norm.weight"}},
                      {"self_attn.q_norm.weight", {4}, {"attn_q_norm.weight"}},
                      {"self_attn.k_norm.weight", {4}, {"attn_k_norm.weight"}}};
  for (const auto& [module, shape, targets] :
       kSplitQkv + kGatedMlp + TensorList{{"self_attn.o_proj", {8, 8}, {"attn_out"}}}) {
    block.push_back({module + ".linear.weight", shape, {targets[0] + ".weight"}});
    for (const char* bound : {".input_min", ".input_max", ".output_min", ".output_max"}) {
      block.push_back({module + bound, {1}, {targets[0] + bound}});
    }
  }
  gemma4.tensors(block, "model.vision_tower.encoder.layers.0.", "v.blk.0.")
      .tensors({{"patch_embedder.input_proj.weight", {8, 12}, {"v.patch_embd.weight"}},
                {"std_bias", {8}, {"v.std_bias"}},
                {"std_scale", {8}, {"v.std_scale"}},
                {"patch_embedder.position_embedding_table", {2, 5, 8}, {"v.position_embd.weight"}}},
               "model.vision_tower.")
      .tensors({{"model.embed_vision.embedding_projection.weight", {16, 8}, {"mm.input_projection.weight"}},
                {"model.audio_tower.norm.weight", {8}}});
  all.push_back({"gemma4",
                 gemma4,
                 kTowerSizes + R"(, "head_dim": 4, "num_key_value_heads": 2, "standardize": true,
                     "use_clipped_linears": true, "position_embedding_size": 5, "pooling_kernel_size": 2)",
                 {{"vision.projector_type", "gemma4v"}, {"use_gelu", "1"}, {"vision.projector.scale_factor", "2"}}});
}

const SampleRegistration kGemmaSamples(add_gemma_samples, add_gemma_towers);

}  // namespace
}  // namespace togguf::test
