#include <gmock/gmock.h>

#include "tests/families/tiny_model.h"

// Options of families whose tensors scripts/check-models proves.
namespace togguf::test {
namespace {

struct Unrunnable {
  const char* config;
  const char* message;
};

void expect_refusals(const TinyModel& model, const std::vector<Unrunnable>& options) {
  EXPECT_THAT(model.refusal(), testing::HasSubstr("has no tensor"));
  for (const auto& [config, message] : options) {
    EXPECT_THAT(TinyModel(model).config(config).refusal(), testing::HasSubstr(message)) << config;
  }
}

TEST(UnrunnableOptions, MistralSmall4IsKnownInsideMistral3AndNeedsItsOwnYarn) {
  const TinyModel text = TinyModel("Mistral4ForCausalLM").config(R"("model_type": "mistral4")");
  const char* const yarn = R"("rope_parameters": {"rope_type": "yarn", "factor": 4, "mscale": 2, "mscale_all_dim": 2})";
  expect_refusals(text, {{yarn, "mscale_all_dim is 2"}});
  EXPECT_THAT(TinyModel(text).config(yarn).wrapped("Mistral3ForConditionalGeneration").refusal(),
              testing::HasSubstr("mscale_all_dim is 2"));
}

TEST(UnrunnableOptions, MistralLarge4SharesALatentOnlyWithAnEarlierLayerOfItsKind) {
  expect_refusals(TinyModel("MistralLarge4ForConditionalGeneration"),
                  {{R"("kv_source_layers": [1, 1])", "kv_source_layers[0] should be"},
                   {R"("kv_source_layers": [0, 0], "no_rope_layers": [1, 0])", "kv_source_layers[1] should be"},
                   {R"("kv_source_layers": [0, 0, 1], "num_hidden_layers": 3)", "kv_source_layers[2] should be"},
                   {R"("q_lora_rank": 8)", "q_lora_rank is 8"}});
}

// One sliding layer and one with full attention.
TinyModel windowed_experts(std::string_view architecture) {
  return TinyModel(architecture)
      .config(R"("layer_types": ["sliding_attention", "full_attention"], "sliding_window": 8)");
}

TEST(UnrunnableOptions, TrinityHasFullAttentionInJustEveryFourthLayer) {
  expect_refusals(TinyModel("AfmoeForCausalLM"),
                  {{R"("global_attn_every_n_layers": 2)", "global_attn_every_n_layers is 2"},
                   {R"("layer_types": ["full_attention", "sliding_attention"])", "every 4th layer"},
                   {R"("route_norm": false)", "route_norm is false"},
                   {R"("score_func": "softmax")", "score_func is"}});
}

TEST(UnrunnableOptions, BeamHasRopeInJustItsSlidingLayers) {
  expect_refusals(windowed_experts("BeamForCausalLM"),
                  {{R"("rope_parameters": {"full_attention": {"rope_theta": 5}})", "and only there"},
                   {R"("rope_parameters": {"sliding_attention": null})", "and only there"},
                   {R"("layer_types": ["full_attention", "full_attention"])", "needs a sliding layer"},
                   {R"("mlp_layer_types": ["sparse", "dense"])", "only before the sparse ones"}});
}

TEST(UnrunnableOptions, KExaoneHasOneWindowAndNoLimits) {
  expect_refusals(
      windowed_experts("ExaoneMoEForCausalLM").config(R"("sliding_windows": [8, 0], "swiglu_limits": [0, 0])"),
      {{R"("sliding_windows": [4096, 0])", "sliding_windows is"},
       {R"("swiglu_limits": [0, 7.0])", "swiglu_limits is"}});
}

TEST(UnrunnableOptions, Cohere2MoeAveragesItsSharedExpertAndHasRopeInEveryDenseLayer) {
  expect_refusals(windowed_experts("Cohere2MoeForCausalLM"),
                  {{R"("num_shared_experts": 1, "shared_expert_combination_strategy": "sum")", "strategy is \"sum\""},
                   {R"("first_k_dense_replace": 2, "prefix_dense_sliding_window_pattern": 2)", "every dense layer"},
                   {R"("expert_selection_fn": "relu")", "expert_selection_fn is"}});
}

TEST(UnrunnableOptions, LagunaScalesRopeOnlyInFullAttentionAndNeverCapsItsRouter) {
  expect_refusals(
      windowed_experts("LagunaForCausalLM"),
      {{R"("rope_parameters": {"sliding_attention": {"rope_type": "yarn", "rope_theta": 5}})", "no such RoPE"},
       {R"("rope_parameters": {"rope_theta": 5})", "no sliding_attention"},
       {R"("moe_router_logit_softcapping": 30)", "moe_router_logit_softcapping is 30"},
       {R"("num_key_value_heads": 2, "num_attention_heads_per_layer": [2, 3])", "no multiple"}});
}

TEST(UnrunnableOptions, MimoHasOneKindOfHeadAndAFixedRouter) {
  expect_refusals(windowed_experts("MiMoV2ForCausalLM"),
                  {{R"("swa_v_head_dim": 64)", "swa_v_head_dim is 64"},
                   {R"("routed_scaling_factor": 2.5)", "routed_scaling_factor is 2.5"},
                   {R"("norm_topk_prob": false)", "norm_topk_prob is false"},
                   {R"("rope_scaling": {"rope_type": "yarn", "factor": 2})", "no such RoPE scaling"},
                   {R"("rope_parameters": {"sliding_attention": {"partial_rotary_factor": 1}})", "for all layers"}});
}

TEST(UnrunnableOptions, StepHasOneRopeForEachKindOfLayerAndScalesOnlyThatOfFullAttention) {
  expect_refusals(windowed_experts("Step3p5ForCausalLM").config(R"("rope_theta": [10, 20])"),
                  {{R"("layer_types": ["sliding_attention", "sliding_attention"])", "rope_theta[1] differs"},
                   {R"("rope_theta": [10])", "rope_theta has 1 items"},
                   {R"("rope_scaling": {"rope_type": "yarn", "factor": 2})", "no such RoPE scaling"},
                   {R"("rope_scaling": {"rope_type": "linear"}, "yarn_only_types": [])", "yarn_only_types is"},
                   {R"("use_rope_layers": [true, false])", "use_rope_layers is"},
                   {R"("per_layer_config": {"0": {"sliding_window": 4}})", "per_layer_config is"},
                   {R"("moe_router_activation": "softmax")", "moe_router_activation is"}});
}

TEST(UnrunnableOptions, MuseHasRopeInJustItsSlidingLayers) {
  for (const char* name : {"MuseGlimmerForConditionalGeneration", "MuseSparkForConditionalGeneration"}) {
    expect_refusals(TinyModel(name).config(R"("rope_parameters": {"rope_theta": 100})"),
                    {{R"("layer_rope_theta": [100, 100])", "just the sliding layers"},
                     {R"("layer_types": ["full_attention", "sliding_attention"])", "just the sliding layers"},
                     {R"("layer_rope_theta": [50, 0])", "one base for all layers"},
                     {R"("rope_parameters": {"rope_type": "linear", "factor": 2})", "no such RoPE scaling"},
                     {R"("attention_bias": true)", "attention_bias is true"}});
  }
  expect_refusals(TinyModel("MuseGlimmerForConditionalGeneration"), {{R"("post_norm_eps": 0.01)", "post_norm_eps is"}});
  expect_refusals(TinyModel("MuseSparkForConditionalGeneration"),
                  {{R"("mlp_layer_types": ["dense", "sparse"])", "no dense layers"}});
}

TEST(UnrunnableOptions, Qwen38FlashNeedsItsSigmoidGateAndOneLayerOfNgrams) {
  expect_refusals(TinyModel("Qwen4ExpForCausalLM")
                      .config(R"("output_gate_type": "sigmoid", "full_attention_interval": 2, "indexer_n_heads": 2,
                          "indexer_head_dim": 8, "indexer_budget": 8, "indexer_compress_ratio": 4, "hc_lowrank": 2)")
                      .tensors({{"model.embed_tokens.weight", {32, 16}}, {"lm_head.weight", {32, 16}}})
                      .tensors({{"hc_norm.weight", {64}},
                                {"input_mix_weight_down.weight", {2, 64}},
                                {"input_mix_weight_up.weight", {64, 2}}},
                               "model.hyper_connection_mixer."),
                  {{R"("output_gate_type": null)", "output_gate_type is not set"},
                   {R"("norm_topk_prob": false)", "norm_topk_prob is false"},
                   {R"("indexer_compress_ratio": 3)", "indexer_compress_ratio is 3"},
                   {R"("ple_layer_ids": [2])", "one layer, of linear attention"},
                   {R"("ple_layer_ids": [0])", "one layer, of linear attention"},
                   {R"("ple_layer_ids": [1], "ple_embed_dim": 32)", "ple_embed_dim is 32"},
                   {R"("ple_layer_ids": [1], "ngram_size": 1)", "heads in all"}});
}

}  // namespace
}  // namespace togguf::test
