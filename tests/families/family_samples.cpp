// The tensors of each family as transformers saves them, and the names that llama.cpp loads them by.

#include "base/text.h"
#include "tests/families/tiny_model.h"

namespace togguf::test {
namespace {

using Samples = std::vector<FamilySample>;

const std::vector<int> kBoth = {0, 1};

const std::string kTiedEnds = "model.embed_tokens~:32x16>token_embd~ model.norm~:16>output_norm~ ";
const std::string kEnds = kTiedEnds + "lm_head~:32x16>output~ ";
const std::string kNorms = "input_layernorm~:16>attn_norm~ post_attention_layernorm~:16>ffn_norm~ ";
const std::string kPostNorms = "input_layernorm~:16>attn_norm~ post_attention_layernorm~:16>post_attention_norm~ ";
const std::string kGemmaNorms =
    kPostNorms + "pre_feedforward_layernorm~:16>ffn_norm~ post_feedforward_layernorm~:16>post_ffw_norm~ ";
const std::string kAttention = R"(self_attn.q_proj~:16x16>attn_q~ self_attn.k_proj~:8x16>attn_k~
    self_attn.v_proj~:8x16>attn_v~ self_attn.o_proj~:16x16>attn_output~ )";
const std::string kQkvBias =
    "self_attn.q_proj.bias:16>attn_q.bias self_attn.k_proj.bias:8>attn_k.bias self_attn.v_proj.bias:8>attn_v.bias ";
const std::string kQkNorm = "self_attn.q_norm~:8>attn_q_norm~ self_attn.k_norm~:8>attn_k_norm~ ";
const std::string kWholeQkNorm = "self_attn.q_norm~:16>attn_q_norm~ self_attn.k_norm~:8>attn_k_norm~ ";
const std::string kMlp = "mlp.gate_proj~:24x16>ffn_gate~ mlp.up_proj~:24x16>ffn_up~ mlp.down_proj~:16x24>ffn_down~ ";
const std::string kExperts = R"(mlp.gate~:4x16>ffn_gate_inp~ mlp.experts.#.gate_proj~:6x16>ffn_gate_exps~
    mlp.experts.#.up_proj~:6x16>ffn_up_exps~ mlp.experts.#.down_proj~:16x6>ffn_down_exps~ )";
const std::string kNumberedExperts = R"(mlp.gate~:4x16>ffn_gate_inp~ mlp.experts.#.w1~:6x16>ffn_gate_exps~
    mlp.experts.#.w3~:6x16>ffn_up_exps~ mlp.experts.#.w2~:16x6>ffn_down_exps~ )";
const std::string kSharedExpert = R"(mlp.shared_expert.gate_proj~:6x16>ffn_gate_shexp~
    mlp.shared_expert.up_proj~:6x16>ffn_up_shexp~ mlp.shared_expert.down_proj~:16x6>ffn_down_shexp~ )";
const std::string kQwenExperts = kExperts + kSharedExpert + "mlp.shared_expert_gate~:1x16>ffn_gate_inp_shexp~ ";
const std::string kDeepSeekExperts = kExperts + replace_all(kSharedExpert, "shared_expert", "shared_experts");
const std::string kSelectionBias = "mlp.gate.e_score_correction_bias:4>exp_probs_b.bias ";
constexpr std::string_view kExpertConfig = R"("num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 6,
    "shared_expert_intermediate_size": 6)";

TinyModel decoder_of(std::string_view architecture, const std::string& ends, const std::string& block) {
  return TinyModel(architecture).tensors(ends).layers(kBoth, block);
}

void add_dense_samples(Samples& all) {
  const std::string block = kNorms + kAttention + kMlp;
  all.push_back({"llama", decoder_of("LlamaForCausalLM", kEnds, block),
                 R"(block_count=2 context_length=2048 embedding_length=16 feed_forward_length=24 vocab_size=32
                    attention.head_count=2 attention.head_count_kv=1 attention.key_length=8 attention.value_length=8
                    attention.layer_norm_rms_epsilon=1e-06 rope.dimension_count=8 rope.freq_base=10000)"});
  all.push_back({"mistral", decoder_of("MistralForCausalLM", kEnds, block).config(R"("sliding_window": null)"),
                 "context_length=131072"});
  all.push_back({"ministral3", decoder_of("Ministral3ForCausalLM", kEnds, block),
                 R"(rope.freq_base=1e+06 rope.scaling.factor=16 rope.scaling.yarn_log_multiplier=1
                    rope.scaling.attn_factor=absent attention.temperature_scale=0.1)"});
  all.push_back({"qwen2", decoder_of("Qwen2ForCausalLM", kEnds, block + kQkvBias), "context_length=32768"});
  all.push_back({"qwen3", decoder_of("Qwen3ForCausalLM", kEnds, block + kQkNorm), "context_length=32768"});
  all.push_back({"phi3",
                 decoder_of("Phi3ForCausalLM", kEnds, kNorms + R"(self_attn.qkv_proj~:32x16>attn_qkv~
                     self_attn.o_proj~:16x16>attn_output~ mlp.gate_up_proj~:48x16>ffn_up~ mlp.down_proj~:16x24>ffn_down~)")
                     .config(R"("partial_rotary_factor": 0.75)"),
                 "rope.dimension_count=6 attention.sliding_window=0 rope.scaling.original_context_length=4096"});

  const std::string cohere = "input_layernorm~:16>attn_norm~ " + kAttention + kMlp;
  all.push_back({"command_r", decoder_of("CohereForCausalLM", kTiedEnds, cohere).config(R"("model_max_length": 9000)"),
                 "logit_scale=0.0625 attention.layer_norm_epsilon=1e-05 context_length=9000 rope.scaling.type=none"});
  all.push_back({"command_r7b",
                 decoder_of("Cohere2ForCausalLM", kTiedEnds, cohere).config(R"("sliding_window_pattern": 2)"),
                 "attention.sliding_window=4096 attention.sliding_window_pattern=2"});

  const std::string olmo =
      kAttention + kWholeQkNorm + kMlp +
      "post_attention_layernorm~:16>post_attention_norm~ post_feedforward_layernorm~:16>post_ffw_norm~";
  all.push_back({"olmo2", decoder_of("Olmo2ForCausalLM", kEnds, olmo), "attention.sliding_window=absent"});
  all.push_back({"olmo3", decoder_of("Olmo3ForCausalLM", kEnds, olmo),
                 "attention.sliding_window=4096 attention.sliding_window_pattern=1,1 rope.freq_base_swa=500000"});

  TinyModel gpt2("GPT2LMHeadModel");
  gpt2.config(R"("n_positions": 10)").tensors(R"(wte~:32x16>token_embd~ wpe~:10x16>position_embd~ ln_f~:16>output_norm~
      ln_f.bias:16>output_norm.bias)");
  for (const int i : kBoth) {
    gpt2.tensors(R"(ln_1~:16>attn_norm~ ln_1.bias:16>attn_norm.bias ln_2~:16>ffn_norm~ ln_2.bias:16>ffn_norm.bias
        attn.c_attn~:16x48>attn_qkv~ attn.c_attn.bias:48>attn_qkv.bias attn.c_proj~:16x16>attn_output~
        attn.c_proj.bias:16>attn_output.bias mlp.c_fc~:16x64>ffn_up~ mlp.c_fc.bias:64>ffn_up.bias
        mlp.c_proj~:64x16>ffn_down~ mlp.c_proj.bias:16>ffn_down.bias attn.bias:1x1x10x10)",
                 fmt::format("h.{}.", i), fmt::format("blk.{}.", i));
  }
  all.push_back({"gpt2", gpt2, "context_length=10 feed_forward_length=64 attention.layer_norm_epsilon=1e-05"});
}

void add_gemma_samples(Samples& all) {
  const std::string block = kGemmaNorms + kAttention + kMlp;
  constexpr std::string_view kScalar = R"("query_pre_attn_scalar": 8)";
  constexpr std::string_view kLayerTypes = R"("layer_types": ["sliding_attention", "full_attention"])";
  all.push_back(
      {"gemma", decoder_of("GemmaForCausalLM", kTiedEnds, kNorms + kAttention + kMlp), "context_length=8192"});
  all.push_back({"gemma2", decoder_of("Gemma2ForCausalLM", kTiedEnds, block).config(kScalar),
                 "attn_logit_softcapping=50 final_logit_softcapping=30 attention.sliding_window_pattern=1,0"});
  all.push_back({"gemma3",
                 decoder_of("Gemma3ForCausalLM", kTiedEnds, block + kQkNorm).config(kScalar).config(kLayerTypes),
                 "rope.freq_base=1e+06 rope.freq_base_swa=10000 attention.sliding_window_pattern=2"});

  TinyModel gemma3n = decoder_of("Gemma3nForCausalLM", kTiedEnds, block + kQkNorm + R"(
      per_layer_input_gate~:256x16>inp_gate~ per_layer_projection~:16x256>proj~ post_per_layer_input_norm~:16>post_norm~
      altup.correction_coefs~:4x4>altup_correct_coef~ altup.correct_output_scale:16>altup_correct_scale~
      altup.prediction_coefs~:16x4>altup_predict_coef~ altup.modality_router~:4x16>altup_router~
      altup.router_norm~:16>altup_router_norm~ laurel.linear_left~:64x16>laurel_l~ laurel.linear_right~:16x64>laurel_r~
      laurel.post_laurel_norm~:16>laurel_post_norm~)");
  gemma3n
      .config(R"("intermediate_size": [24, 24], "vocab_size_per_layer_input": 30, "num_kv_shared_layers": 0,
      "activation_sparsity_pattern": [0.95, 0.95])")
      .tensors(R"(embed_tokens_per_layer~:30x512>per_layer_token_embd~
      per_layer_model_projection~:512x16>per_layer_model_proj~ per_layer_projection_norm~:256>per_layer_proj_norm~
      altup_projections.#~:16x16>altup_proj~ altup_unembed_projections.#~:16x16>altup_unembd_proj~)",
               "model.");
  all.push_back(
      {"gemma3n", gemma3n.without("projections.3"), "feed_forward_length=24,24 attention.sliding_window=512"});

  TinyModel gemma4 = decoder_of("Gemma4ForCausalLM", kTiedEnds, block + kQkNorm + R"(layer_scalar:1>layer_output_scale~
      per_layer_input_gate~:3x16>inp_gate~ per_layer_projection~:16x3>proj~ post_per_layer_input_norm~:16>post_norm~
      router.proj~:4x16>ffn_gate_inp~ router.scale:16>ffn_gate_inp.scale router.per_expert_scale:4>ffn_down_exps.scale
      experts.gate_up_proj:4x12x16>ffn_gate_up_exps~ experts.down_proj:4x16x6>ffn_down_exps~
      post_feedforward_layernorm_1~:16>post_ffw_norm_1~ post_feedforward_layernorm_2~:16>post_ffw_norm_2~
      pre_feedforward_layernorm_2~:16>pre_ffw_norm_2~)");
  gemma4.config(kLayerTypes).config(R"("global_head_dim": 16, "num_global_key_value_heads": 2, "attention_k_eq_v": true,
      "hidden_size_per_layer_input": 3, "vocab_size_per_layer_input": 32, "enable_moe_block": true, "num_experts": 4,
      "top_k_experts": 2, "moe_intermediate_size": 6)");
  gemma4.without("1.self_attn").layers({1}, R"(self_attn.q_proj~:32x16>attn_q~ self_attn.k_proj~:32x16>attn_k~
      self_attn.o_proj~:16x32>attn_output~ self_attn.q_norm~:16>attn_q_norm~ self_attn.k_norm~:16>attn_k_norm~)");
  gemma4.tensors(R"(embed_tokens_per_layer~:32x6>per_layer_token_embd~ per_layer_projection_norm~:3>per_layer_proj_norm~
      per_layer_model_projection~:6x16>per_layer_model_proj~)",
                 "model.");
  all.push_back({"gemma4", gemma4, R"(attention.head_count_kv=1,2 attention.key_length=16 attention.key_length_swa=8
      rope.dimension_count=16 rope.dimension_count_swa=8 rope.freq_base=1e+06 rope.freq_base_swa=10000
      attention.sliding_window_pattern=1,0 final_logit_softcapping=0 expert_used_count=2)"});
}

void add_moe_samples(Samples& all) {
  constexpr std::string_view kNarrow = R"("intermediate_size": 6)";
  const std::string attention = kNorms + kAttention;
  const auto sparse = [](std::string_view architecture, const std::string& block) {
    return decoder_of(architecture, kEnds, block).config(kExpertConfig);
  };
  all.push_back(
      {"mixtral",
       sparse("MixtralForCausalLM", attention + kNumberedExperts).config(kNarrow).renamed("mlp.", "block_sparse_moe."),
       "expert_count=4 expert_used_count=2 feed_forward_length=6 rope.freq_base=1e+06"});
  all.push_back({"minimax_m2",
                 sparse("MiniMaxM2ForCausalLM",
                        attention + kWholeQkNorm + kNumberedExperts + "mlp.e_score_correction_bias:4>exp_probs_b.bias")
                     .config(kNarrow)
                     .config(R"("rotary_dim": 4)")
                     .renamed("mlp.", "block_sparse_moe."),
                 "rope.dimension_count=4 expert_gating_func=2"});
  all.push_back({"qwen2_moe", sparse("Qwen2MoeForCausalLM", attention + kQkvBias + kQwenExperts),
                 "expert_feed_forward_length=6 expert_shared_feed_forward_length=6"});
  all.push_back({"qwen3_moe",
                 sparse("Qwen3MoeForCausalLM", attention + kQkNorm + kExperts).config(R"("norm_topk_prob": true)"),
                 "expert_count=4 expert_used_count=2 expert_feed_forward_length=6"});
  all.push_back({"gpt_oss",
                 sparse("GptOssForCausalLM", kPostNorms + kAttention + kQkvBias + R"(
      self_attn.o_proj.bias:16>attn_output.bias self_attn.sinks:2>attn_sinks~ mlp.router~:4x16>ffn_gate_inp~
      mlp.router.bias:4>ffn_gate_inp.bias mlp.experts.gate_up_proj:4x16x12>ffn_gate_exps~,ffn_up_exps~
      mlp.experts.gate_up_proj_bias:4x12>ffn_gate_exps.bias,ffn_up_exps.bias mlp.experts.down_proj:4x6x16>ffn_down_exps~
      mlp.experts.down_proj_bias:4x16>ffn_down_exps.bias)")
                     .config(kNarrow),
                 "attention.sliding_window=128 rope.scaling.type=yarn rope.scaling.factor=32 rope.freq_base=150000"});
  all.push_back(
      {"llama4",
       sparse("Llama4ForCausalLM", attention)
           .config(kNarrow)
           .config(R"("intermediate_size_mlp": 24, "interleave_moe_layer_step": 2, "attn_temperature_tuning": 4)")
           .layers({0}, kMlp)
           .layers({1}, kSharedExpert + R"(mlp.router~:4x16>ffn_gate_inp~
                         mlp.experts.gate_up_proj:4x16x12>ffn_gate_exps~,ffn_up_exps~ mlp.experts.down_proj:4x6x16>ffn_down_exps~)")
           .renamed("mlp.", "feed_forward."),
       "feed_forward_length=24 expert_feed_forward_length=6 interleave_moe_layer_step=2"});

  const std::string latent = kNorms + R"(self_attn.kv_a_proj_with_mqa~:9x16>attn_kv_a_mqa~
      self_attn.kv_a_layernorm~:5>attn_kv_a_norm~ self_attn.kv_b_proj~:10x5>attn_k_b~,attn_v_b~
      self_attn.o_proj~:16x6>attn_output~ )";
  const std::string low_rank = latent + R"(self_attn.q_a_proj~:7x16>attn_q_a~ self_attn.q_a_layernorm~:7>attn_q_a_norm~
      self_attn.q_b_proj~:12x7>attn_q_b~)";
  const auto deepseek = [&](std::string_view architecture, const std::string& block, const std::string& bias) {
    return sparse(architecture, block).layers({0}, kMlp).layers({1}, kDeepSeekExperts + bias).config(R"(
        "q_lora_rank": 7, "kv_lora_rank": 5, "qk_nope_head_dim": 2, "qk_rope_head_dim": 4, "v_head_dim": 3,
        "first_k_dense_replace": 1, "n_shared_experts": 1)");
  };
  all.push_back({"deepseek_v2",
                 deepseek("DeepseekV2ForCausalLM", latent + "self_attn.q_proj~:12x16>attn_q~", "")
                     .config(R"("q_lora_rank": null)"),
                 "attention.q_lora_rank=0 expert_gating_func=1 expert_weights_norm=0 expert_group_count=1"});
  all.push_back({"deepseek_v3", deepseek("DeepseekV3ForCausalLM", low_rank, kSelectionBias).config(R"("n_group": 2,
      "topk_group": 1, "rope_scaling": {"type": "yarn", "factor": 40, "mscale": 1, "mscale_all_dim": 1})"),
                 R"(attention.head_count_kv=1 attention.key_length=9 attention.value_length=5 attention.key_length_mla=6
                    attention.value_length_mla=3 attention.q_lora_rank=7 attention.kv_lora_rank=5 rope.dimension_count=4
                    rope.scaling.yarn_log_multiplier=0.1 rope.scaling.attn_factor=absent leading_dense_block_count=1
                    expert_gating_func=2 expert_weights_norm=1 expert_weights_scale=2.5 expert_group_count=2
                    expert_group_used_count=1 expert_shared_count=1)"});
  all.push_back({"glm4_moe_lite", deepseek("Glm4MoeLiteForCausalLM", low_rank, kSelectionBias),
                 "expert_gating_func=2 expert_weights_scale=1.8"});
  all.push_back({"glm4_moe",
                 sparse("Glm4MoeForCausalLM", "")
                     .config(R"("num_nextn_predict_layers": 1)")
                     .layers({0, 1, 2}, kPostNorms + kAttention)
                     .layers({0}, kMlp)
                     .layers({1, 2}, kDeepSeekExperts + kSelectionBias)
                     .layers({2}, "eh_proj~:16x32>nextn.eh_proj~ enorm~:16>nextn.enorm~ hnorm~:16>nextn.hnorm~"),
                 "block_count=3 nextn_predict_layers=1 rope.dimension_count=4 expert_gating_func=2"});
}

void add_hybrid_samples(Samples& all) {
  const std::string gated_attention = replace_all(kAttention, "q_proj~:16", "q_proj~:32") + kQkNorm;
  const auto qwen = [&](std::string_view architecture, const std::string& inputs, const std::string& network) {
    return decoder_of(architecture, kEnds, kPostNorms + network)
        .config(kExpertConfig)
        .config(R"(
        "full_attention_interval": 2, "linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 2,
        "linear_value_head_dim": 2)")
        .layers({1}, gated_attention)
        .layers({0}, inputs + R"(
        linear_attn.conv1d~:16x1x4>ssm_conv1d~ linear_attn.dt_bias:4>ssm_dt.bias linear_attn.A_log:4>ssm_a
        linear_attn.norm~:2>ssm_norm~ linear_attn.out_proj~:16x8>ssm_out~)");
  };
  const std::string separate = R"(linear_attn.in_proj_qkv~:16x16>attn_qkv~ linear_attn.in_proj_z~:8x16>attn_gate~
      linear_attn.in_proj_b~:4x16>ssm_beta~ linear_attn.in_proj_a~:4x16>ssm_alpha~)";
  all.push_back(
      {"qwen3_next",
       qwen("Qwen3NextForCausalLM",
            "linear_attn.in_proj_qkvz~:24x16>attn_qkv~,attn_gate~ linear_attn.in_proj_ba~:8x16>ssm_ba~", kQwenExperts)
           .tensors("mtp.fc~:16x32"),
       R"(block_count=2 full_attention_interval=2 ssm.conv_kernel=4 ssm.state_size=2 ssm.group_count=2
                    ssm.time_step_rank=4 ssm.inner_size=8 rope.dimension_count=2)"});
  all.push_back({"qwen3_5_moe", qwen("Qwen3_5MoeForCausalLM", separate, kQwenExperts),
                 "block_count=2 rope.dimension_sections=11,11,10,0"});
  all.push_back({"qwen3_5",
                 qwen("Qwen3_5ForCausalLM", separate, kMlp)
                     .config(R"("mtp_num_hidden_layers": 1)")
                     .tensors(kPostNorms + gated_attention + kMlp, "mtp.layers.0.", "blk.2.")
                     .tensors(R"(fc~:16x32>eh_proj~ pre_fc_norm_embedding~:16>enorm~ pre_fc_norm_hidden~:16>hnorm~
                         norm~:16>shared_head_norm~)",
                              "mtp.", "blk.2.nextn."),
                 "block_count=3 nextn_predict_layers=1"});

  const auto lfm2 = [](std::string_view architecture) {
    return decoder_of(architecture, "model.embed_tokens~:32x16>token_embd~ model.embedding_norm~:16>token_embd_norm~",
                      "operator_norm~:16>attn_norm~ ffn_norm~:16>ffn_norm~")
        .layers({0}, R"(conv.in_proj~:48x16>shortconv.in_proj~ conv.conv~:16x1x3>shortconv.conv~
            conv.out_proj~:16x16>shortconv.out_proj~)")
        .layers({1}, replace_all(kAttention, "o_proj", "out_proj") + replace_all(kQkNorm, "norm~:", "layernorm~:"));
  };
  const std::string numbered = "mlp.w1~:24x16>ffn_gate~ mlp.w3~:24x16>ffn_up~ mlp.w2~:16x24>ffn_down~";
  all.push_back({"lfm2",
                 lfm2("Lfm2ForCausalLM")
                     .layers(kBoth, numbered)
                     .renamed("mlp.", "feed_forward.")
                     .config(R"("full_attn_idxs": [1], "block_ff_dim": 32, "block_multiple_of": 8)"),
                 "attention.head_count_kv=0,1 feed_forward_length=24 shortconv.l_cache=3"});
  all.push_back({"lfm2_moe",
                 lfm2("Lfm2MoeForCausalLM")
                     .layers({0}, numbered)
                     .layers({1}, kNumberedExperts + "mlp.expert_bias:4>exp_probs_b.bias")
                     .renamed("mlp.", "feed_forward.")
                     .config(kExpertConfig)
                     .config(R"("layer_types": ["conv", "full_attention"], "num_dense_layers": 1)"),
                 "attention.head_count_kv=0,1 leading_dense_block_count=1 expert_gating_func=2"});

  const auto nemotron = [](const std::string& network) {
    return TinyModel("NemotronHForCausalLM")
        .without_key("num_hidden_layers")
        .config(R"("mamba_num_heads": 4,
        "mamba_head_dim": 3, "n_groups": 2, "ssm_state_size": 2)")
        .tensors("model.embeddings~:32x16>token_embd~ model.norm_f~:16>output_norm~ lm_head~:32x16>output~")
        .layers({0, 1, 2}, "norm~:16>attn_norm~")
        .layers({1}, replace_all(kAttention, "self_attn", "mixer"))
        .layers({2}, network)
        .layers({0}, R"(mixer.in_proj~:36x16>ssm_in~ mixer.conv1d~:20x1x4>ssm_conv1d~
            mixer.conv1d.bias:20>ssm_conv1d.bias mixer.dt_bias:4>ssm_dt.bias mixer.A_log:4>ssm_a mixer.D:4>ssm_d
            mixer.norm~:12>ssm_norm~ mixer.out_proj~:16x12>ssm_out~)");
  };
  all.push_back(
      {"nemotron_h",
       nemotron("mixer.up_proj~:24x16>ffn_up~ mixer.down_proj~:16x24>ffn_down~")
           .config(R"("hybrid_override_pattern": "M*-")")
           .renamed("model.", "backbone."),
       "block_count=3 attention.head_count_kv=0,1,0 feed_forward_length=0,0,24 ssm.inner_size=12 expert_count=absent"});
  all.push_back(
      {"nemotron_h_moe",
       nemotron(R"(mixer.gate~:4x16>ffn_gate_inp~ mixer.experts.#.up_proj~:6x10>ffn_up_exps~
      mixer.experts.#.down_proj~:10x6>ffn_down_exps~ mixer.gate.e_score_correction_bias:4>exp_probs_b.bias
      mixer.shared_experts.up_proj~:7x16>ffn_up_shexp~ mixer.shared_experts.down_proj~:16x7>ffn_down_shexp~
      mixer.fc1_latent_proj~:10x16>ffn_latent_down~ mixer.fc2_latent_proj~:16x10>ffn_latent_up~)")
           .config(kExpertConfig)
           .config(R"("layers_block_type": ["mamba", "full_attention", "moe"], "moe_latent_size": 10,
                         "moe_shared_expert_intermediate_size": 7)"),
       "feed_forward_length=0,0,6 moe_latent_size=10 expert_shared_feed_forward_length=7 expert_weights_norm=1"});
}

}  // namespace

const std::vector<FamilySample>& family_samples() {
  static const Samples samples = [] {
    Samples all;
    for (const auto add : {add_dense_samples, add_gemma_samples, add_moe_samples, add_hybrid_samples}) add(all);
    return all;
  }();
  return samples;
}

}  // namespace togguf::test
