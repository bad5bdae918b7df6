#include <gmock/gmock.h>

#include "tests/families/samples/samples.h"
#include "tests/support/scratch.h"

namespace togguf::test {
namespace {

using testing::HasSubstr;

template <typename Expected>
struct OptionCase {
  std::vector<std::string> families;
  const char* config;
  Expected expected;
};

// `expected` is a part of the message.
const OptionCase<const char*> kRefusedOptions[] = {
    {{"llama", "gemma4", "deepseek_v3"}, R"("num_hidden_layers": 513)", "num_hidden_layers is 513"},
    {{"gpt2"}, R"("n_layer": 513)", "n_layer is 513"},
    {{"llama"}, R"("num_hidden_layers": 3)", "no tensor model.layers.2."},
    {{"llama"}, R"("num_hidden_layers": 1)", "model.layers.1.input_layernorm.weight (and 8 more) has no place"},
    {{"llama"}, R"("num_key_value_heads": 3)", "num_key_value_heads does not divide"},
    {{"llama"}, R"("rms_norm_eps": "small")", "rms_norm_eps is \"small\""},
    {{"llama"}, R"("rms_norm_eps": -1)", "rms_norm_eps is -1"},
    {{"llama", "qwen3_moe", "phi3", "command_r"}, R"("hidden_act": "relu")", "hidden_act is \"relu\", but llama.cpp"},
    {{"gemma", "gemma2", "gemma3", "gemma3n", "gemma4"}, R"("hidden_activation": "silu")", "hidden_activation is"},
    {{"gpt2"}, R"("activation_function": "relu")", "activation_function is"},
    {{"gpt2"}, R"("scale_attn_weights": false)", "scale_attn_weights is"},
    {{"gpt2"}, R"("scale_attn_by_inverse_layer_idx": true)", "scale_attn_by_inverse_layer_idx is"},
    {{"gpt2"}, R"("add_cross_attention": true)", "add_cross_attention is"},
    {{"qwen3", "qwen3_moe", "qwen3_next", "command_r", "olmo3", "gemma", "gemma4", "llama4", "deepseek_v3"},
     R"("attention_bias": true)",
     "attention_bias is true"},
    {{"qwen2", "qwen2_moe", "phi3", "command_r", "olmo2", "lfm2"}, R"("head_dim": 16)", "head_dim is 16"},
    {{"qwen2", "qwen3", "qwen2_moe", "qwen3_moe"},
     R"("use_sliding_window": true, "max_window_layers": 1)",
     "use_sliding_window is"},
    {{"mistral", "mixtral", "phi3", "ministral3", "minimax_m2"}, R"("sliding_window": 8)", "sliding_window is 8"},
    {{"gemma2", "gemma3", "gpt_oss", "olmo3"},
     R"("layer_types": ["full_attention", "sliding_attention"])",
     "every Nth layer"},
    {{"gemma2", "gpt_oss", "gemma4"},
     R"("layer_types": ["full_attention", "full_attention"])",
     "needs a sliding layer"},
    {{"gemma3"}, R"("layer_types": ["sliding_attention"])", "layer_types has 1 items"},
    {{"gemma3", "lfm2", "qwen3_5"}, R"("layer_types": ["full_attention", "other"])", "layer_types[1] is \"other\""},

    {{"llama", "qwen3", "gemma3"}, R"("partial_rotary_factor": 0.5)", "partial_rotary_factor is 0.5"},
    {{"phi3"}, R"("partial_rotary_factor": 0.4)", "3 rotary dimensions"},
    {{"llama"}, R"("rope_scaling": {"type": "wavy"})", "rope_scaling.type is \"wavy\""},
    {{"qwen3", "phi3"}, R"("rope_scaling": {"rope_type": "llama3"})", "rope_scaling.rope_type is \"llama3\""},
    {{"qwen3", "llama4"}, R"("rope_scaling": {"rope_type": "longrope"})", "is \"longrope\""},
    {{"llama"},
     R"("rope_scaling": {"type": "longrope", "long_factor": [1]})",
     "long_factor has 1 items, but should have 4"},
    {{"llama", "qwen3"}, R"("rope_scaling": {"type": "yarn", "factor": 4, "beta_fast": 1})", "beta_fast is 1"},
    {{"qwen3"}, R"("rope_scaling": {"type": "yarn", "factor": 4, "beta_slow": 30})", "beta_slow is 30"},
    {{"qwen3"}, R"("rope_scaling": {"type": "yarn", "factor": 4, "truncate": false})", "truncate is false"},
    {{"gemma3"}, R"("rope_scaling": {"type": "yarn", "factor": 4, "attention_factor": 2})", "attention_factor"},
    {{"gemma3", "olmo3"},
     R"("rope_parameters": {"sliding_attention": {"rope_type": "linear"}})",
     "sliding_attention.rope_type"},
    {{"olmo3"}, R"("rope_parameters": {"sliding_attention": {"rope_theta": 5}})", "sliding_attention.rope_theta"},
    {{"deepseek_v3"}, R"("rope_scaling": {"type": "yarn", "factor": 4, "mscale": 1})", "mscale_all_dim is not set"},
    {{"deepseek_v3"}, R"("rope_scaling": {"type": "linear", "factor": 4})", "rope_scaling is linear"},
    {{"qwen3_5"}, R"("rope_scaling": {"mrope_section": [1, 1, 1, 1, 1]})", "mrope_section should"},

    {{"mixtral", "qwen3_moe", "gpt_oss"}, R"("num_experts": 1025)", "num_experts is 1025"},
    {{"mixtral"}, R"("num_experts_per_tok": 5)", "only 4 experts"},
    {{"qwen2_moe", "qwen3_moe", "qwen3_next"}, R"("mlp_only_layers": [1])", "mlp_only_layers is [1]"},
    {{"qwen2_moe", "qwen3_moe", "qwen3_next"}, R"("decoder_sparse_step": 2)", "decoder_sparse_step is 2"},
    {{"qwen3_moe", "qwen3_next", "lfm2_moe"}, R"("norm_topk_prob": false)", "norm_topk_prob is false"},
    {{"qwen2_moe"}, R"("norm_topk_prob": true)", "norm_topk_prob is true"},
    {{"deepseek_v2", "lfm2_moe"},
     R"("norm_topk_prob": true, "routed_scaling_factor": 2)",
     "routed_scaling_factor is 2"},
    {{"deepseek_v3", "glm4_moe", "nemotron_h_moe"}, R"("n_group": 3, "topk_group": 1)", "n_group is 3"},
    {{"deepseek_v3"}, R"("num_experts_per_tok": 3)", "topk_group leaves fewer experts"},
    {{"deepseek_v3"}, R"("topk_group": 3)", "topk_group is more"},
    {{"deepseek_v3", "glm4_moe"}, R"("n_shared_experts": null)", "n_shared_experts is not set"},
    {{"deepseek_v3"}, R"("moe_layer_freq": 2)", "moe_layer_freq is 2"},
    {{"deepseek_v3"}, R"("topk_method": "random")", "topk_method is"},
    {{"deepseek_v3", "minimax_m2"}, R"("scoring_func": "tanh")", "scoring_func is"},
    {{"deepseek_v2", "nemotron_h_moe"}, R"("mlp_bias": true)", "mlp_bias is"},
    {{"deepseek_v3"}, R"("num_hidden_layers": 27)", "q_lora_rank is 7"},
    {{"glm4_moe_lite"}, R"("mlp_layer_types": ["sparse", "dense"])", "mlp_layer_types is"},
    {{"gpt_oss"}, R"("swiglu_limit": 8)", "swiglu_limit is 8"},
    {{"gpt_oss"}, R"("swiglu_alpha": 1)", "swiglu_alpha is 1"},
    {{"llama4", "minimax_m2"}, R"("use_qk_norm": false)", "use_qk_norm is false"},
    {{"command_r", "command_r7b"}, R"("use_qk_norm": true)", "use_qk_norm is true"},
    {{"llama4"}, R"("attention_chunk_size": null)", "attention_chunk_size is not set"},
    {{"llama4"}, R"("no_rope_layers": [1, 0])", "no_rope_layers is"},
    {{"llama4"}, R"("no_rope_layer_interval": 2)", "no_rope_layer_interval is"},
    {{"llama4"}, R"("layer_types": ["full_attention", "full_attention"])", "layer_types is"},
    {{"llama4"}, R"("moe_layers": [0])", "moe_layers is"},
    {{"llama4"}, R"("attn_temperature_tuning": false)", "attn_temperature_tuning is"},
    {{"llama4"}, R"("floor_scale": 100)", "floor_scale is"},
    {{"llama4"}, R"("attn_scale": 0.2)", "attn_scale is"},
    {{"minimax_m2"}, R"("attn_type_list": [1, 0])", "attn_type_list is"},
    {{"minimax_m2"}, R"("qk_norm_type": "per_head")", "qk_norm_type is"},
    {{"minimax_m2"}, R"("shared_intermediate_size": 8)", "shared_intermediate_size is"},

    {{"qwen3_next", "qwen3_5"}, R"("linear_value_head_dim": 4)", "linear_value_head_dim is 4"},
    {{"qwen3_next"}, R"("linear_num_value_heads": 3)", "linear_num_value_heads is 3"},
    {{"qwen3_5"}, R"("attn_output_gate": false)", "attn_output_gate is"},
    {{"lfm2", "lfm2_moe"}, R"("conv_bias": true)", "conv_bias is true"},
    {{"lfm2"}, R"("conv_L_cache": 1)", "conv_L_cache is 1"},
    {{"nemotron_h"}, R"("hybrid_override_pattern": "ME-")", "cannot mix"},
    {{"nemotron_h"}, R"("hybrid_override_pattern": "M*?")", "hybrid_override_pattern should"},
    {{"nemotron_h"}, R"("use_bias": true)", "use_bias is"},
    {{"nemotron_h"}, R"("mlp_hidden_act": "silu")", "mlp_hidden_act is"},
    {{"nemotron_h"}, R"("mamba_hidden_act": "relu")", "mamba_hidden_act is"},
    {{"nemotron_h"}, R"("time_step_limit": [0, 1])", "time_step_limit is"},
    {{"nemotron_h"}, R"("mamba_dt_limit": [0, 1])", "mamba_dt_limit is"},
    {{"nemotron_h"}, R"("ssm_state_size": 5)", "ssm_state_size is"},
    {{"nemotron_h"}, R"("n_groups": 3)", "n_groups is"},
    {{"ministral3"}, R"("model_type": "mistral4")", "model_type is"},

    {{"gemma2"}, R"("attn_logit_softcapping": null)", "attn_logit_softcapping is not set"},
    {{"gemma3"}, R"("attn_logit_softcapping": 50)", "attn_logit_softcapping is 50"},
    {{"gemma", "gemma3"}, R"("use_bidirectional_attention": true)", "use_bidirectional_attention is"},
    {{"gemma4"}, R"("use_bidirectional_attention": "all")", "use_bidirectional_attention is"},
    {{"gemma3n", "gemma4"}, R"("num_kv_shared_layers": 1)", "num_kv_shared_layers is 1"},
    {{"gemma3n", "gemma4"}, R"("vocab_size_per_layer_input": 33)", "vocab_size_per_layer_input is"},
    {{"gemma3n"}, R"("intermediate_size": [24, 48])", "intermediate_size is [24,48]"},
    {{"gemma3n"}, R"("activation_sparsity_pattern": [0.95, 0])", "activation_sparsity_pattern is"},
    {{"gemma3n"}, R"("final_logit_softcapping": null)", "final_logit_softcapping is"},
    {{"gemma3n"}, R"("laurel_rank": 32)", "laurel_rank is"},
    {{"gemma3n"}, R"("altup_active_idx": 1)", "altup_active_idx is"},
    {{"gemma4"}, R"("per_layer_config": {"0": {"head_dim": 16}})", "per_layer_config is"},
    {{"gemma4"}, R"("per_layer_config": {"1": {"intermediate_size": 16}})", "per_layer_config is"},
};

const OptionCase<KeyList> kWrittenOptions[] = {
    {{"llama"},
     R"("rope_theta": 5, "rope_scaling": {"type": "linear", "factor": 2})",
     {{"rope.freq_base", "5"}, {"rope.scaling.type", "linear"}, {"rope.scaling.factor", "2"}}},
    {{"llama"},
     R"("rope_parameters": {"rope_type": "linear", "factor": 2, "rope_theta": 5})",
     {{"rope.freq_base", "5"}, {"rope.scaling.type", "linear"}, {"rope.scaling.factor", "2"}}},
    {{"qwen3"},
     R"("rope_parameters": {"rope_type": "default", "rope_theta": 500}, "rope_scaling": {"type": "yarn", "factor": 4})",
     {{"rope.freq_base", "500"},
      {"rope.scaling.type", "yarn"},
      {"rope.scaling.original_context_length", "32768"},
      {"rope.scaling.attn_factor", "absent"}}},
    {{"qwen3"},
     R"("rope_scaling": {"type": "yarn", "original_max_position_embeddings": 4096})",
     {{"rope.scaling.factor", "8"}}},
    // llama.cpp applies 1 + ln(4) / 10 = 1.13863 by itself.
    {{"qwen3"},
     R"("rope_scaling": {"type": "yarn", "factor": 4, "attention_factor": 1})",
     {{"rope.scaling.attn_factor", "0.878249"}}},
    {{"qwen3"},
     R"("rope_scaling": {"type": "yarn", "factor": 4, "mscale": 2, "mscale_all_dim": 2})",
     {{"rope.scaling.attn_factor", "0.878249"}}},
    {{"ministral3"},
     R"("rope_parameters": {"type": "yarn", "factor": 4, "beta_fast": 1})",
     {{"rope.scaling.yarn_beta_fast", "1"}}},
    {{"llama"},
     R"("rope_scaling": {"type": "dynamic", "factor": 2})",
     {{"rope.scaling.factor", "absent"}, {"context_length", "2048"}}},
    {{"gemma3"},
     R"("rope_parameters": {"full_attention": {"rope_type": "linear", "factor": 8, "rope_theta": 7}, "sliding_attention": {"rope_theta": 3}})",
     {{"rope.scaling.factor", "8"}, {"rope.freq_base", "7"}, {"rope.freq_base_swa", "3"}}},
    {{"gemma3", "olmo3"},
     R"("layer_types": ["full_attention", "full_attention"])",
     {{"attention.sliding_window", "absent"}}},
    {{"gpt_oss"},
     R"("layer_types": ["sliding_attention", "sliding_attention"])",
     {{"attention.sliding_window_pattern", "0"}}},
    {{"qwen2"}, R"("use_sliding_window": true, "max_window_layers": 2)", {{"attention.sliding_window", "absent"}}},
    {{"ministral3", "gpt_oss"},
     R"("rope_theta": 5, "rope_scaling": {"type": "linear", "factor": 2})",
     {{"rope.freq_base", "5"}}},
    {{"ministral3", "gpt_oss"}, R"("rope_parameters": null)", {{"rope.scaling.type", "yarn"}}},
    {{"qwen3_5"},
     R"("rope_parameters": {"mrope_section": [3, 2, 1]}, "rope_scaling": {"type": "yarn", "factor": 4})",
     {{"rope.dimension_sections", "3,2,1,0"}}},
    {{"glm4_moe", "glm4_moe_lite", "nemotron_h_moe"},
     R"("n_group": 2)",
     {{"expert_group_count", "2"}, {"expert_group_used_count", "1"}}},
    {{"lfm2", "lfm2_moe", "nemotron_h"}, R"("rms_norm_eps": 0.5)", {{"attention.layer_norm_rms_epsilon", "1e-05"}}},
    {{"llama"}, R"("layer_norm_eps": 0.5)", {{"attention.layer_norm_rms_epsilon", "1e-06"}}},
    {{"nemotron_h"}, R"("time_step_limit": [0, 1e308])", {{"block_count", "3"}}},
    {{"qwen3"}, R"("is_causal": false)", {{"attention.causal", "0"}}},
    {{"deepseek_v3"}, R"("topk_group": 2)", {{"expert_group_count", "1"}, {"expert_group_used_count", "1"}}},
    {{"deepseek_v2"}, R"("n_group": 2, "topk_group": 1)", {{"expert_group_count", "1"}}},
    {{"qwen3_next"},
     R"("full_attention_interval": 4, "layer_types": ["linear_attention", "full_attention"])",
     {{"full_attention_interval", "2"}}},
    {{"gemma4"},
     R"("global_head_dim": null, "num_global_key_value_heads": null, "per_layer_config": {"01": {"head_dim": 16, "num_key_value_heads": 2}})",
     {{"attention.key_length", "16"}, {"attention.head_count_kv", "1,2"}}},
};

// `expected` is a part of the one notice.
const OptionCase<const char*> kNotedOptions[] = {
    {{"gemma3", "olmo3"}, R"("layer_types": ["sliding_attention", "sliding_attention"])", "will not run"},
    {{"gpt_oss"}, "", "(truncate)"},
    {{"gpt2"}, R"("activation_function": "gelu")", "GELU in the tanh form"},
    {{"gemma", "gemma3"}, R"("hidden_activation": "gelu", "sliding_window_pattern": 2)", "GELU in the tanh form"},
    {{"phi3"},
     R"("rope_scaling": {"type": "longrope", "factor": 4, "long_factor": [2, 3, 4], "short_factor": [1, 1, 1]})",
     "--ctx-size 4096"},
    {{"llama4"}, "", "will not run"},
    {{"mistral", "mixtral", "phi3"}, R"("sliding_window": 2047)", "--ctx-size 2047"},
    {{"deepseek_v3"},
     R"("rope_scaling": {"type": "yarn", "factor": 32, "beta_fast": 0.1, "mscale": 1, "mscale_all_dim": 1})",
     "--yarn-beta-fast 0.1"},
    {{"deepseek_v2"}, R"("topk_method": "group_limited_greedy", "n_group": 2, "topk_group": 1)", "routed differently"},
    {{"deepseek_v3", "glm4_moe_lite", "nemotron_h_moe"},
     R"("num_nextn_predict_layers": 1)",
     "declares 1 next-token-prediction"},
    {{"qwen3_5_moe"}, R"("mtp_num_hidden_layers": 1)", "declares 1 next-token-prediction"},
};

template <typename Cases, typename Check>
void for_each_option(const Cases& cases, const Check& check) {
  for (const auto& each : cases) {
    for (const std::string& family : each.families) {
      SCOPED_TRACE(family + " with " + each.config);
      EXPECT_NO_THROW(check(sample(family).config(each.config), each.expected));
    }
  }
}

TEST(FamilyOptions, WhatLlamaCppWouldComputeDifferentlyIsRefusedByName) {
  for_each_option(kRefusedOptions,
                  [](const TinyModel& model, const char* part) { EXPECT_THAT(model.refusal(), HasSubstr(part)); });
}

TEST(FamilyOptions, WhatLlamaCppCanRepresentIsWritten) {
  for_each_option(kWrittenOptions,
                  [](const TinyModel& model, const KeyList& keys) { model.convert().expect_keys(keys); });
}

TEST(FamilyOptions, APublishedOptionThatLlamaCppOnlyComesNearGivesANotice) {
  for_each_option(kNotedOptions, [](const TinyModel& model, const char* part) {
    EXPECT_THAT(test::texts_of(model.convert().notices), testing::ElementsAre(HasSubstr(part)));
  });
}

TEST(FamilyOptions, WhatLlamaCppComputesExactlyGivesNoNotice) {
  EXPECT_THAT(test::texts_of(sample("gemma").config(R"("hidden_act": "gelu")").convert().notices), testing::IsEmpty());
  EXPECT_THAT(
      test::texts_of(
          sample("gpt_oss")
              .config(R"("original_max_position_embeddings": 32768, "rope_scaling": {"type": "yarn", "factor": 4})")
              .convert()
              .notices),
      testing::IsEmpty());
}

TEST(FamilyOptions, ADefaultThatLlamaCppLacksIsRefusedAsSuch) {
  EXPECT_THAT(sample("qwen3_moe").without_key("norm_topk_prob").refusal(),
              HasSubstr("norm_topk_prob is false by default"));
}

TEST(FamilyOptions, Llama3ScalingBecomesFrequencyFactors) {
  // The four wavelengths are 2 pi times 1, 10, 100 and 1000.
  const TinyResult result = sample("llama")
                                .config(R"("rope_scaling": {"rope_type": "llama3", "factor": 8,
      "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 1024})")
                                .convert();
  EXPECT_THAT(result.values("rope_freqs.weight"), testing::ElementsAre(1, 1, testing::FloatNear(3.2399F, 1e-3F), 8));
}

TEST(FamilyOptions, LongRopeWritesItsFactorsInEverySpelling) {
  for (const char* spelling : {R"("rope_scaling": {"type": "su")", R"("rope_scaling": {"type": "yarn")",
                               R"("rope_parameters": {"rope_type": "longrope")"}) {
    const TinyResult result =
        sample("phi3")
            .config(R"("max_position_embeddings": 131072)")
            .config(std::string(spelling) + R"(, "long_factor": [2, 3, 4], "short_factor": [1, 1, 1.5]})")
            .convert();
    EXPECT_THAT(result.values("rope_factors_long.weight"), testing::ElementsAre(2, 3, 4));
    EXPECT_THAT(result.values("rope_factors_short.weight"), testing::ElementsAre(1, 1, 1.5));
    EXPECT_EQ(result.key("rope.scaling.attn_factor"), "1.19024");
  }
}

TEST(FamilyOptions, ProportionalRopeStopsThePairsThatDoNotTurn) {
  EXPECT_THAT(sample("gemma4").convert().values("rope_freqs.weight"),
              testing::ElementsAre(1, 1, 1e30F, 1e30F, 1e30F, 1e30F, 1e30F, 1e30F));
}

TEST(FamilyOptions, Gemma4LayersThatShareKeysNeedNoneAndMayBeTwiceAsWide) {
  TinyModel model = sample("gemma4")
                        .config(R"("num_hidden_layers": 3, "num_kv_shared_layers": 1, "use_double_wide_mlp": true,
      "layer_types": ["sliding_attention", "full_attention", "full_attention"], "hidden_size_per_layer_input": 0)")
                        .without("per_layer");
  model.stored.merge(TinyModel(model).renamed("layers.1.", "layers.2.").stored);
  model.without("2.self_attn.k_")
      .layers(
          {2},
          {{"mlp.gate_proj.weight", {48, 16}}, {"mlp.up_proj.weight", {48, 16}}, {"mlp.down_proj.weight", {16, 48}}});
  const TinyResult result = model.convert();
  EXPECT_EQ(result.key("feed_forward_length"), "24,24,48");
  EXPECT_EQ(result.key("attention.shared_kv_layers"), "1");
  EXPECT_FALSE(result.has("blk.2.attn_k.weight"));
}

TEST(FamilyOptions, Gemma3nLayersThatShareKeysGetZerosForWhatWasNotSaved) {
  TinyModel model = sample("gemma3n").config(R"("num_hidden_layers": 21, "num_kv_shared_layers": 1,
      "intermediate_size": 24, "activation_sparsity_pattern": null)");
  for (int i = 2; i < 21; ++i)
    model.stored.merge(sample("gemma3n").renamed("layers.1.", fmt::format("layers.{}.", i)).stored);
  model.tensors({{"embed_tokens_per_layer.weight", {30, 5376}}, {"per_layer_model_projection.weight", {5376, 16}}},
                "model.");
  const TinyResult result = model.without("20.self_attn.k_").without("20.self_attn.v_").convert();
  EXPECT_EQ(result.values("blk.20.attn_k.weight"), std::vector<float>(8 * 16));
  EXPECT_THAT(model.without("19.self_attn.k_").refusal(), HasSubstr("no tensor model.layers.19.self_attn.k_proj"));
}

TEST(PredictionLayers, AFineTuneThatLostThemGetsTheRightBlockCount) {
  for (const TinyModel& model : {sample("glm4_moe").without("layers.2."), sample("qwen3_5").without("mtp.")}) {
    const TinyResult result = model.convert();
    EXPECT_EQ(result.key("block_count"), "2");
    EXPECT_EQ(result.key("nextn_predict_layers"), "0");
    EXPECT_THAT(test::texts_of(result.notices), testing::ElementsAre(HasSubstr("declares 1 next-token-prediction")));
  }
}

TEST(PredictionLayers, DeepSeekLeavesThemOutButNeverAnOrdinaryLayer) {
  TinyModel model =
      sample("deepseek_v3").config(R"("num_nextn_predict_layers": 1)").layers({2}, {{"input_layernorm.weight", {16}}});
  EXPECT_THAT(model.refusal(), HasSubstr("layers.2.input_layernorm.weight has no place"));
  const TinyResult result = model.layers({2}, {{"eh_proj.weight", {16, 32}}}).convert();
  EXPECT_EQ(result.key("block_count"), "2");
  EXPECT_THAT(test::texts_of(result.notices), testing::ElementsAre(HasSubstr("left out")));
}

}  // namespace
}  // namespace togguf::test
