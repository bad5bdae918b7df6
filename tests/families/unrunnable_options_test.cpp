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
                      .tensors("model.embed_tokens~:32x16 lm_head~:32x16")
                      .tensors("hc_norm~:64 input_mix_weight_down~:2x64 input_mix_weight_up~:64x2",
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
