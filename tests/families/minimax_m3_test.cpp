#include <gmock/gmock.h>

#include "tests/families/tiny_model.h"

namespace togguf::test {
namespace {

using testing::HasSubstr;

// A dense layer and a sparse one, as MiniMax publishes them.
TinyModel published_minimax_m3() {
  return TinyModel("MiniMaxM3SparseForCausalLM")
      .config(R"("intermediate_size": 6, "dense_intermediate_size": 24, "shared_intermediate_size": 12,
          "num_local_experts": 4, "num_experts_per_tok": 2, "hidden_act": "swigluoai", "rotary_dim": 4,
          "moe_layer_freq": [0, 1], "sparse_attention_config": {"sparse_attention_freq": [0, 1],
          "sparse_num_index_heads": 1, "sparse_index_dim": 6, "sparse_block_size": 5, "sparse_topk_blocks": 3,
          "sparse_local_block": 2})")
      .tensors({{"model.embed_tokens.weight", {32, 16}}, {"model.norm.weight", {16}}, {"lm_head.weight", {32, 16}}})
      .layers({0, 1}, {{"input_layernorm.weight", {16}},
                       {"post_attention_layernorm.weight", {16}},
                       {"self_attn.q_proj.weight", {16, 16}},
                       {"self_attn.k_proj.weight", {8, 16}},
                       {"self_attn.v_proj.weight", {8, 16}},
                       {"self_attn.o_proj.weight", {16, 16}},
                       {"self_attn.q_norm.weight", {8}},
                       {"self_attn.k_norm.weight", {8}}})
      .layers(
          {0},
          {{"mlp.gate_proj.weight", {24, 16}}, {"mlp.up_proj.weight", {24, 16}}, {"mlp.down_proj.weight", {16, 24}}})
      .layers({1}, {{"self_attn.index_q_proj.weight", {6, 16}},
                    {"self_attn.index_k_proj.weight", {6, 16}},
                    {"self_attn.index_q_norm.weight", {6}},
                    {"self_attn.index_k_norm.weight", {6}},
                    {"block_sparse_moe.e_score_correction_bias", {4}},
                    {"block_sparse_moe.gate.weight", {4, 16}},
                    {"block_sparse_moe.experts.#.w1.weight", {6, 16}},
                    {"block_sparse_moe.experts.#.w3.weight", {6, 16}},
                    {"block_sparse_moe.experts.#.w2.weight", {16, 6}},
                    {"block_sparse_moe.shared_experts.gate_proj.weight", {12, 16}},
                    {"block_sparse_moe.shared_experts.up_proj.weight", {12, 16}},
                    {"block_sparse_moe.shared_experts.down_proj.weight", {16, 12}}});
}

TEST(MiniMaxM3, ThePublishedKeysBecomeLlamaCpps) {
  const TinyResult result = published_minimax_m3().convert();
  EXPECT_EQ(result.key("leading_dense_block_count"), "1");
  EXPECT_EQ(result.key("feed_forward_length"), "24");
  EXPECT_EQ(result.key("expert_feed_forward_length"), "6");
  EXPECT_EQ(result.key("expert_shared_count"), "2");
  EXPECT_EQ(result.key("rope.dimension_count"), "4");
  EXPECT_EQ(result.key("attention.indexer.key_length"), "6");
  EXPECT_EQ(result.key("attention.indexer.block_size"), "5");
  EXPECT_EQ(result.key("attention.indexer.top_k"), "3");
  EXPECT_EQ(result.key("attention.indexer.local_blocks"), "2");
  EXPECT_THAT(result.notices, testing::Contains(testing::Field(&Notice::text, HasSubstr("only up to 15 tokens"))));
}

TEST(MiniMaxM3, EveryNormGetsOneAdded) {
  const TinyModel model = published_minimax_m3();
  const TinyResult result = model.convert();
  for (const auto& [name, source] : std::map<std::string, std::string>{
           {"output_norm.weight", "model.norm.weight"},
           {"blk.0.ffn_norm.weight", "model.layers.0.post_attention_layernorm.weight"},
           {"blk.1.attn_k_norm.weight", "model.layers.1.self_attn.k_norm.weight"},
           {"blk.1.indexer.q_norm.weight", "model.layers.1.self_attn.index_q_norm.weight"},
           {"blk.1.indexer.k_norm.weight", "model.layers.1.self_attn.index_k_norm.weight"}}) {
    std::vector<float> expected = model.values(source);
    for (float& weight : expected) weight += 1;
    EXPECT_EQ(result.values(name), expected) << name;
  }
}

TEST(MiniMaxM3, ExpertsAreStackedInOrderWithW1AsTheGateAndW2AsTheWayDown) {
  const TinyModel model = published_minimax_m3();
  const TinyResult result = model.convert();
  for (const auto& [role, stored] : std::map<std::string, std::string>{{"gate", "w1"}, {"down", "w2"}, {"up", "w3"}}) {
    std::vector<float> expected;
    for (int expert = 0; expert < TinyModel::kExperts; ++expert) {
      const auto weights =
          model.values(fmt::format("model.layers.1.block_sparse_moe.experts.{}.{}.weight", expert, stored));
      expected.insert(expected.end(), weights.begin(), weights.end());
    }
    EXPECT_EQ(result.values(fmt::format("blk.1.ffn_{}_exps.weight", role)), expected) << role;
  }
}

TEST(MiniMaxM3, AFusedProjectionHasItsGateFirst) {
  const TinyModel model = published_minimax_m3()
                              .config(R"("dense_intermediate_size": 2)")
                              .without("0.mlp.")
                              .layers({0}, {{"mlp.gate_up_proj.weight", {4, 16}}, {"mlp.down_proj.weight", {16, 2}}});
  const std::string fused = "model.layers.0.mlp.gate_up_proj.weight";
  EXPECT_EQ(model.convert().values("blk.0.ffn_gate.weight"), model.rows(fused, {0, 1}));
  EXPECT_EQ(model.convert().values("blk.0.ffn_up.weight"), model.rows(fused, {2, 3}));
}

TEST(MiniMaxM3, WhatLlamaCppHasBuiltInCannotChange) {
  for (const auto& [config, expected] :
       std::map<std::string, std::string>{{R"("swiglu_limit": 5)", "swiglu_limit is 5"},
                                          {R"("swiglu_alpha": 1)", "swiglu_alpha is 1"},
                                          {R"("use_gemma_norm": false)", "use_gemma_norm is false"},
                                          {R"("shared_intermediate_size": 8)", "shared_intermediate_size is 8"},
                                          {R"("moe_layer_freq": [1, 1])", "needs dense ones with full attention"},
                                          {R"("num_key_value_heads": 2)", "sparse_num_index_heads should equal"},
                                          {R"("rotary_dim": 8)", "narrower than the rotary dimensions"}}) {
    EXPECT_THAT(published_minimax_m3().config(config).refusal(), HasSubstr(expected));
  }
}

}  // namespace
}  // namespace togguf::test
