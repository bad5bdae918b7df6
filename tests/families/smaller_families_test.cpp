#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "families/oldest_build.h"
#include "tests/families/tiny_model.h"

namespace togguf::test {
namespace {

using testing::HasSubstr;

const TensorList kOutsideTheLayers = {
    {"model.embed_tokens.weight", {32, 16}}, {"model.norm.weight", {16}}, {"lm_head.weight", {32, 16}}};
const TensorList kGroupedAttention = {{"input_layernorm.weight", {16}},
                                      {"self_attn.q_proj.weight", {16, 16}},
                                      {"self_attn.k_proj.weight", {8, 16}},
                                      {"self_attn.v_proj.weight", {8, 16}},
                                      {"self_attn.o_proj.weight", {16, 16}}};
const std::vector<int> kOneHeadInterleaved = {0, 4, 1, 5, 2, 6, 3, 7};

TensorList gated_network(const std::string& module, uint64_t width) {
  return {{"post_attention_layernorm.weight", {16}},
          {module + ".gate_proj.weight", {width, 16}},
          {module + ".up_proj.weight", {width, 16}},
          {module + ".down_proj.weight", {16, width}}};
}

TEST(InternLm3, KeysAreInterleavedWithTheirBias) {
  const TinyModel model =
      TinyModel("InternLM3ForCausalLM")
          .config(R"("qkv_bias": true)")
          .tensors(kOutsideTheLayers)
          .layers({0, 1}, kGroupedAttention + gated_network("mlp", 24))
          .layers({0, 1},
                  {{"self_attn.q_proj.bias", {16}}, {"self_attn.k_proj.bias", {8}}, {"self_attn.v_proj.bias", {8}}});
  const TinyResult result = model.convert();
  EXPECT_EQ(result.values("blk.1.attn_k.weight"),
            model.rows("model.layers.1.self_attn.k_proj.weight", kOneHeadInterleaved));
  EXPECT_EQ(result.values("blk.1.attn_k.bias"),
            model.rows("model.layers.1.self_attn.k_proj.bias", kOneHeadInterleaved));
}

TEST(DeepSeekMoe, ExpertsAreStackedAfterTheDenseLayers) {
  const TinyModel model =
      TinyModel("DeepseekForCausalLM")
          .config(R"("first_k_dense_replace": 1, "n_routed_experts": 4, "n_shared_experts": 2, "num_experts_per_tok": 2,
                     "moe_intermediate_size": 6)")
          .tensors(kOutsideTheLayers)
          .layers({0, 1}, kGroupedAttention)
          .layers({0}, gated_network("mlp", 24))
          .layers({1}, gated_network("mlp.experts.#", 6) + gated_network("mlp.shared_experts", 12))
          .layers({1}, {{"mlp.gate.weight", {4, 16}}});
  const TinyResult result = model.convert();
  std::vector<float> stacked;
  for (int expert = 0; expert < TinyModel::kExperts; ++expert) {
    const std::vector<float> one = model.values(fmt::format("model.layers.1.mlp.experts.{}.down_proj.weight", expert));
    stacked.insert(stacked.end(), one.begin(), one.end());
  }
  EXPECT_EQ(result.values("blk.1.ffn_down_exps.weight"), stacked);
  EXPECT_EQ(result.values("blk.0.attn_k.weight"),
            model.rows("model.layers.0.self_attn.k_proj.weight", kOneHeadInterleaved));
}

// Grouped attention, a linear map in its place, nothing at all, and a network alone.
TinyModel searched_llama(std::string_view third_attention = R"({"no_op": true})") {
  return TinyModel("DeciLMForCausalLM")
      .config(fmt::format(R"("num_hidden_layers": 4, "num_key_value_heads": null, "intermediate_size": null,
          "block_configs": [{{"attention": {{"n_heads_in_group": 2}}, "ffn": {{"ffn_mult": 24}}}},
            {{"attention": {{"replace_with_linear": true}}, "ffn": {{"ffn_mult": 24.1}}}},
            {{"attention": {}, "ffn": {{"no_op": true}}}}, {{"attention": {{"no_op": true}}, "ffn": {{"ffn_mult": 1}}}}])",
                          third_attention))
      .tensors(kOutsideTheLayers)
      .layers({0}, kGroupedAttention)
      .layers({0, 3}, gated_network("mlp", 256))
      .layers({1}, gated_network("mlp", 512))
      .layers({1}, {{"input_layernorm.weight", {16}}, {"self_attn.linear_attn.weight", {16, 16}}});
}

TEST(Deci, EachLayerHasItsOwnParts) {
  const TinyModel model = searched_llama();
  const TinyResult result = model.convert();
  result.expect_keys({{"attention.head_count", "2,2,0,0"},
                      {"attention.head_count_kv", "1,0,0,0"},
                      {"feed_forward_length", "256,512,0,256"}});
  EXPECT_EQ(result.values("blk.0.attn_k.weight"),
            model.rows("model.layers.0.self_attn.k_proj.weight", kOneHeadInterleaved));
  EXPECT_EQ(result.values("blk.1.attn_output.weight"), model.values("model.layers.1.self_attn.linear_attn.weight"));
}

TEST(Deci, AttentionThatLlamaCppWouldSkipIsRefused) {
  EXPECT_THAT(searched_llama(R"({"n_heads_in_group": 2})").refusal(),
              HasSubstr("block_configs[2] has attention but no"));
}

TEST(NemotronPuzzle, LayersStateTheirOwnExpertsAndNeedTheNewerBuild) {
  TinyModel model =
      TinyModel("NemotronHPuzzleForCausalLM")
          .config(R"("n_routed_experts": 4, "moe_shared_expert_intermediate_size": 12, "block_configs": [
          {"block_type": "moe", "moe_intermediate_size": 6, "num_experts_per_tok": 1},
          {"block_type": "moe", "moe_intermediate_size": 10, "num_experts_per_tok": 3}])")
          .tensors({{"model.embeddings.weight", {32, 16}}, {"model.norm_f.weight", {16}}, {"lm_head.weight", {32, 16}}})
          .layers({0, 1}, {{"norm.weight", {16}},
                           {"mixer.gate.weight", {4, 16}},
                           {"mixer.gate.e_score_correction_bias", {4}},
                           {"mixer.shared_experts.up_proj.weight", {12, 16}},
                           {"mixer.shared_experts.down_proj.weight", {16, 12}}});
  for (const auto& [layer, width] : {std::pair<int, uint64_t>{0, 6}, {1, 10}}) {
    model.layers({layer},
                 {{"mixer.experts.#.up_proj.weight", {width, 16}}, {"mixer.experts.#.down_proj.weight", {16, width}}});
  }
  const TinyResult result = model.convert();
  result.expect_keys({{"expert_used_count", "1,3"}, {"expert_feed_forward_length", "6,10"}, {"expert_count", "4"}});
  EXPECT_EQ(result.view("blk.1.ffn_up_exps.weight").shape(), (Shape{4, 10, 16}));
  EXPECT_EQ(families::oldest_build(result.model.metadata, {}), families::kTargetBuild);
}

TEST(FusedAttention, AnyGroupingComesOutAsQueriesThenKeysThenValues) {
  std::minstd_rand random(7);  // NOLINT(cert-msc32-c,cert-msc51-cpp): seeded
  for (int trial = 0; trial < 12; ++trial) {
    const uint64_t groups = 1 + random() % 4;
    const uint64_t queries = 1 + random() % 3;
    const uint64_t hidden = 2 * groups * queries;  // heads of 2
    const Shape fused = {2 * groups * (queries + 2), hidden};
    const TinyModel model =
        TinyModel("FalconForCausalLM")
            .without_key("head_dim")
            .config(
                fmt::format(R"("new_decoder_architecture": true, "num_ln_in_parallel_attn": 1, "num_hidden_layers": 1,
                "hidden_size": {}, "num_attention_heads": {}, "num_kv_heads": {}, "ffn_hidden_size": 4)",
                            hidden, groups * queries, groups))
            .tensors({{"word_embeddings.weight", {32, hidden}}, {"ln_f.weight", {hidden}}, {"ln_f.bias", {hidden}}})
            .tensors({{"input_layernorm.weight", {hidden}},
                      {"input_layernorm.bias", {hidden}},
                      {"self_attention.query_key_value.weight", fused},
                      {"self_attention.dense.weight", {hidden, hidden}},
                      {"mlp.dense_h_to_4h.weight", {4, hidden}},
                      {"mlp.dense_4h_to_h.weight", {hidden, 4}}},
                     "h.0.");
    std::vector<int> order(fused[0]);
    std::iota(order.begin(), order.end(), 0);
    const auto kind = [&](uint64_t row) { return std::max(row / 2 % (queries + 2), queries - 1); };
    std::ranges::stable_sort(order, {}, kind);
    EXPECT_EQ(model.convert().values("blk.0.attn_qkv.weight"),
              model.rows("h.0.self_attention.query_key_value.weight", order))
        << groups << " groups of " << queries;
  }
}

struct SmallerOption {
  const char* architecture;
  const char* usual;  // what the family needs beside TinyModel's sizes
  const char* option;
  const char* message;
};

constexpr const char* kUngrouped =
    R"("num_key_value_heads": 2, "n_routed_experts": 4, "n_shared_experts": 1, "num_experts_per_tok": 2)";
constexpr const char* kDbrx = R"("attn_config": {"rope_theta": 500000}, "ffn_config": {})";
constexpr const char* kWindowed = R"("layer_types": ["full_attention", "sliding_attention"])";
constexpr SmallerOption kSmallerOptions[] = {
    {"SmolLM3ForCausalLM", "", R"("no_rope_layers": [1, 0])", "no_rope_layers is [1,0]"},
    {"SeedOssForCausalLM", "", R"("attention_out_bias": true)", "attention_out_bias is true"},
    {"ArceeForCausalLM", "", R"("hidden_act": "silu")", "hidden_act is \"silu\""},
    {"Ernie4_5_MoeForCausalLM", "", R"("moe_layer_interval": 2)", "moe_layer_interval is 2"},
    {"Ernie4_5_MoeForCausalLM", "", R"("moe_layer_end_index": 0)", "moe_layer_end_index is 0"},
    {"Exaone4ForCausalLM", R"("sliding_window": null)", R"("sliding_window": 8)", "sliding_window is 8"},
    {"HunYuanDenseV1ForCausalLM", "", R"("use_cla": true)", "use_cla is true"},
    {"Jais2ForCausalLM", kUngrouped, R"("num_key_value_heads": 1)", "num_key_value_heads is 1"},
    {"MiniCPM3ForCausalLM", "", R"("scale_depth": 2)", "scale_depth is 2"},
    {"OlmoeForCausalLM", kUngrouped, R"("clip_qkv": 8)", "clip_qkv is 8"},
    {"Dots1ForCausalLM", kUngrouped, R"("sliding_window": 8, "max_window_layers": 1)", "use_sliding_window"},
    {"DeepseekForCausalLM",
     R"("n_routed_experts": 4, "n_shared_experts": 1, "num_experts_per_tok": 2, "moe_intermediate_size": 6)",
     R"("norm_topk_prob": true)", "norm_topk_prob is true"},
    {"PhiForCausalLM", "", R"("qk_layernorm": true)", "qk_layernorm is true"},
    {"FalconForCausalLM", "", R"("alibi": true)", "alibi is true"},
    {"FalconForCausalLM", "", R"("activation": "relu")", "activation is \"relu\""},
    {"BloomForCausalLM", "", R"("apply_residual_connection_post_layernorm": true)", "post_layernorm is true"},
    {"MPTForCausalLM", "", R"("attn_config": {"softmax_scale": 1})", "softmax_scale is 1"},
    {"DbrxForCausalLM", kDbrx, R"("rope_parameters": {"rope_theta": 10000})", "attn_config.rope_theta differs"},
    {"DbrxForCausalLM", kDbrx, R"("ffn_config": {"moe_normalize_expert_weights": null})",
     "moe_normalize_expert_weights"},
    {"MambaForCausalLM", R"("intermediate_size": 32)", R"("intermediate_size": 48)", "intermediate_size is 48"},
    {"JambaForCausalLM", "", R"("mamba_expand": 3)", "mamba_expand is 3"},
    {"FalconH1ForCausalLM", "", R"("mamba_rms_norm": true)", "mamba_norm_before_gate is true by default"},
    {"GraniteSWAForCausalLM", kWindowed, R"("layer_rope_theta": [100, 200])", "layer_rope_theta is [100,200]"},
    {"MellumForCausalLM", kWindowed, R"("mlp_layer_types": ["dense", "sparse"])", "mlp_layer_types is"},
    {"FlintForCausalLM", kWindowed, R"("mlp_only_layers": [1])", "mlp_only_layers is [1]"},
    {"ZayaForCausalLM", R"("num_key_value_heads": 2)", R"("cca_time1": 3)", "cca_time1 is 3"},
};

TEST(SmallerFamilies, RefuseWhatLlamaCppWouldComputeOtherwise) {
  for (const auto& [architecture, usual, option, message] : kSmallerOptions) {
    SCOPED_TRACE(architecture);
    const TinyModel model = TinyModel(architecture).config(usual);
    EXPECT_THAT(model.refusal(), HasSubstr("has no tensor"));
    EXPECT_THAT(TinyModel(model).config(option).refusal(), HasSubstr(message));
  }
}

}  // namespace
}  // namespace togguf::test
