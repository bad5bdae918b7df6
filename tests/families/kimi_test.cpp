#include <gmock/gmock.h>

#include <cmath>

#include "families/load.h"
#include "tests/families/tiny_model.h"
#include "tests/support/scratch.h"

namespace togguf::test {
namespace {

using testing::HasSubstr;

// A dense layer with delta attention, and a sparse one with latent attention and an indexer.
TinyModel published_kimi_k31() {
  return TinyModel("KimiK31ForConditionalGeneration")
      .config(R"("hidden_act": "situ", "activation_situ_beta": 4, "activation_situ_linear_beta": 25,
          "attn_res_block_size": 12, "linear_attn_config": {"kda_layers": [1], "full_attn_layers": [2], "head_dim": 3,
          "num_heads": 2, "short_conv_kernel_size": 4, "use_full_rank_gate": true, "gate_lower_bound": -5},
          "q_lora_rank": 7, "kv_lora_rank": 5, "qk_nope_head_dim": 2, "qk_rope_head_dim": 4, "v_head_dim": 1,
          "mla_use_output_gate": true, "num_experts": 4, "num_experts_per_token": 2, "num_shared_experts": 2,
          "moe_intermediate_size": 6, "moe_renormalize": false, "routed_expert_hidden_size": 10,
          "latent_moe_use_norm": true, "dsa_config": {"dsa_layers": [2], "index_topk": 9, "index_head_dim": 8,
          "index_num_heads": 3})")
      .tensors({{"model.embed_tokens.weight", {32, 16}},
                {"model.norm.weight", {16}},
                {"lm_head.weight", {32, 16}},
                {"model.output_attn_res_norm.weight", {16}},
                {"model.output_attn_res_proj.weight", {1, 16}}})
      .layers({0, 1}, {{"input_layernorm.weight", {16}},
                       {"post_attention_layernorm.weight", {16}},
                       {"self_attention_res_norm.weight", {16}},
                       {"self_attention_res_proj.weight", {1, 16}},
                       {"mlp_res_norm.weight", {16}},
                       {"mlp_res_proj.weight", {1, 16}}})
      .layers({0}, {{"mlp.gate_proj.weight", {24, 16}},
                    {"mlp.up_proj.weight", {24, 16}},
                    {"mlp.down_proj.weight", {16, 24}},
                    {"self_attn.q_proj.weight", {6, 16}},
                    {"self_attn.k_proj.weight", {6, 16}},
                    {"self_attn.v_proj.weight", {6, 16}},
                    {"self_attn.q_conv1d.weight", {6, 1, 4}},
                    {"self_attn.k_conv1d.weight", {6, 1, 4}},
                    {"self_attn.v_conv1d.weight", {6, 1, 4}},
                    {"self_attn.A_log", {8}},
                    {"self_attn.dt_bias", {6}},
                    {"self_attn.f_a_proj.weight", {3, 16}},
                    {"self_attn.f_b_proj.weight", {6, 3}},
                    {"self_attn.b_proj.weight", {2, 16}},
                    {"self_attn.g_proj.weight", {6, 16}},
                    {"self_attn.o_norm.weight", {3}},
                    {"self_attn.o_proj.weight", {16, 6}}})
      .layers({1}, {{"self_attn.q_a_proj.weight", {7, 16}},
                    {"self_attn.q_a_layernorm.weight", {7}},
                    {"self_attn.q_b_proj.weight", {12, 7}},
                    {"self_attn.kv_a_proj_with_mqa.weight", {9, 16}},
                    {"self_attn.kv_a_layernorm.weight", {5}},
                    {"self_attn.kv_b_proj.weight", {6, 5}},
                    {"self_attn.g_proj.weight", {2, 16}},
                    {"self_attn.o_proj.weight", {16, 2}},
                    {"self_attn.indexer.wq_b.weight", {24, 7}},
                    {"self_attn.indexer.wk.weight", {8, 16}},
                    {"self_attn.indexer.k_norm.weight", {8}},
                    {"self_attn.indexer.k_norm.bias", {8}},
                    {"self_attn.indexer.weights_proj.weight", {3, 16}},
                    {"block_sparse_moe.gate.weight", {4, 16}},
                    {"block_sparse_moe.gate.e_score_correction_bias", {4}},
                    {"block_sparse_moe.experts.#.w1.weight", {6, 10}},
                    {"block_sparse_moe.experts.#.w3.weight", {6, 10}},
                    {"block_sparse_moe.experts.#.w2.weight", {10, 6}},
                    {"block_sparse_moe.routed_expert_down_proj.weight", {10, 16}},
                    {"block_sparse_moe.routed_expert_norm.weight", {10}},
                    {"block_sparse_moe.routed_expert_up_proj.weight", {16, 10}},
                    {"block_sparse_moe.shared_experts.gate_proj.weight", {12, 16}},
                    {"block_sparse_moe.shared_experts.up_proj.weight", {12, 16}},
                    {"block_sparse_moe.shared_experts.down_proj.weight", {16, 12}}});
}

// From files, since only stored tensors can be multiplied.
class KimiK3 : public testing::Test {
 protected:
  TinyResult load(const TinyModel& model) {
    model.write(scratch_.path());
    families::LoadedSource loaded = families::load_checkpoint(scratch_.path(), {});
    return {std::move(loaded.model), std::move(loaded.notices)};
  }

  const TinyModel model_ = published_kimi_k31();

 private:
  Scratch scratch_;
};

TEST_F(KimiK3, ThePublishedKeysBecomeLlamaCpps) {
  const TinyResult result = load(model_);
  EXPECT_EQ(result.model.metadata.architecture(), "kimi-k31");
  for (const auto& [key, value] : std::map<std::string, std::string>{{"attention.head_count_kv", "0,1"},
                                                                     {"attention.indexer.top_k", "9"},
                                                                     {"activation.situ_beta", "4"},
                                                                     {"activation.situ_linear_beta", "25"},
                                                                     {"attn_res.block_size", "12"},
                                                                     {"kda.gate_lower_bound", "-5"},
                                                                     {"expert_latent_length", "10"},
                                                                     {"expert_shared_count", "2"},
                                                                     {"expert_weights_norm", "0"}}) {
    EXPECT_EQ(result.key(key), value) << key;
  }
}

TEST_F(KimiK3, WithoutAnIndexerItIsTheEarlierArchitecture) {
  const TinyResult result = load(published_kimi_k31().without_key("dsa_config").without("indexer"));
  EXPECT_EQ(result.model.metadata.architecture(), "kimi-k3");
}

TEST_F(KimiK3, AResidualScoreIsTheNormTimesTheProjection) {
  const TinyResult result = load(model_);
  for (const auto& [name, source] : std::map<std::string, std::string>{{"output", "model.output_attn"},
                                                                       {"blk.0.attn", "model.layers.0.self_attention"},
                                                                       {"blk.1.ffn", "model.layers.1.mlp"}}) {
    std::vector<float> expected = model_.values(source + "_res_norm.weight");
    const std::vector<float> projection = model_.values(source + "_res_proj.weight");
    for (size_t i = 0; i < expected.size(); ++i) expected[i] *= projection[i];
    EXPECT_EQ(result.values(name + "_res_score.weight"), expected) << name;
  }
}

TEST_F(KimiK3, TheRatesLoseTheirPaddingAndBecomeNegativeExponentials) {
  const std::vector<float> logs = model_.values("model.layers.0.self_attn.A_log");
  EXPECT_THAT(load(model_).values("blk.0.ssm_a"),
              testing::ElementsAre(testing::FloatEq(-std::exp(logs[0])), testing::FloatEq(-std::exp(logs[1]))));
}

TEST_F(KimiK3, OneNameIsTwoGatesByTheKindOfLayer) {
  const TinyResult result = load(model_);
  EXPECT_EQ(result.values("blk.0.ssm_g.weight"), model_.values("model.layers.0.self_attn.g_proj.weight"));
  EXPECT_EQ(result.values("blk.1.attn_gate.weight"), model_.values("model.layers.1.self_attn.g_proj.weight"));
}

TEST_F(KimiK3, TheLatentsUpProjectionIsPartedIntoKeysAndValuesByHead) {
  const TinyResult result = load(model_);
  const std::string name = "model.layers.1.self_attn.kv_b_proj.weight";
  const std::vector<float> stored = model_.values(name);
  std::vector<float> keys;
  for (const size_t first_row : {0, 3}) {
    for (size_t column = 0; column < 5; ++column) {
      for (const size_t row : {first_row, first_row + 1}) keys.push_back(stored[row * 5 + column]);
    }
  }
  EXPECT_EQ(result.values("blk.1.attn_k_b.weight"), keys);
  EXPECT_EQ(result.values("blk.1.attn_v_b.weight"), model_.rows(name, {2, 5}));
}

TEST_F(KimiK3, NarrowExpertsAreStackedInOrder) {
  const TinyResult result = load(model_);
  for (const auto& [role, stored] : std::map<std::string, std::string>{{"gate", "w1"}, {"down", "w2"}, {"up", "w3"}}) {
    std::vector<float> expected;
    for (int expert = 0; expert < TinyModel::kExperts; ++expert) {
      const auto weights =
          model_.values(fmt::format("model.layers.1.block_sparse_moe.experts.{}.{}.weight", expert, stored));
      expected.insert(expected.end(), weights.begin(), weights.end());
    }
    EXPECT_EQ(result.values(fmt::format("blk.1.ffn_{}_exps.weight", role)), expected) << role;
  }
}

TEST_F(KimiK3, WhatLlamaCppHasBuiltInCannotChange) {
  for (const auto& [config, expected] : std::map<std::string, std::string>{
           {R"("hidden_act": "silu")", "hidden_act is \"silu\""},
           {R"("mla_use_nope": false)", "mla_use_nope is false"},
           {R"("moe_router_activation_func": "softmax")", "moe_router_activation_func is \"softmax\""},
           {R"("linear_attn_config": {"kda_layers": [0], "full_attn_layers": [2]})", "layers count from 1"},
           {R"("linear_attn_config": {"kda_layers": [1, 2], "full_attn_layers": [2]})", "kda_layers should list"},
           {R"("dsa_config": {"dsa_layers": [1]})", "dsa_layers differs from full_attn_layers"},
           {R"("dsa_config": {"dsa_layers": [2], "index_rope_dim": 4})", "index_rope_dim is 4"},
           {R"("dsa_config": {"dsa_layers": [2], "index_topk_freq": 2})", "index_topk_freq is 2"}}) {
    EXPECT_THAT(published_kimi_k31().config(config).refusal(), HasSubstr(expected));
  }
}

}  // namespace
}  // namespace togguf::test
