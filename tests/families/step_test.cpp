#include <gmock/gmock.h>

#include "tests/families/tiny_model.h"

namespace togguf::test {
namespace {

// A dense layer with full attention, then a sliding one with experts and twice the heads, as Step 3.5 was published.
TinyModel published_step() {
  return TinyModel("Step3p5ForCausalLM")
      .without_key("num_key_value_heads")
      .config(R"("head_dim": 8, "num_attention_groups": 1, "attention_other_setting": {"num_attention_heads": 4},
          "layer_types": ["full_attention", "sliding_attention", "sliding_attention"], "sliding_window": 8,
          "rope_theta": [10000, 50, 50], "partial_rotary_factors": [0.5, 1, 1], "swiglu_limits": [null, 7, 0],
          "moe_num_experts": 4, "moe_top_k": 2, "moe_intermediate_size": 6, "share_expert_dim": 12)")
      .tensors({{"model.embed_tokens.weight", {32, 16}}, {"model.norm.weight", {16}}, {"lm_head.weight", {32, 16}}})
      .layers({0, 1}, {{"input_layernorm.weight", {16}},
                       {"post_attention_layernorm.weight", {16}},
                       {"self_attn.k_proj.weight", {8, 16}},
                       {"self_attn.v_proj.weight", {8, 16}},
                       {"self_attn.q_norm.weight", {8}},
                       {"self_attn.k_norm.weight", {8}}})
      .layers({0}, {{"self_attn.q_proj.weight", {16, 16}},
                    {"self_attn.o_proj.weight", {16, 16}},
                    {"self_attn.g_proj.weight", {2, 16}},
                    {"mlp.gate_proj.weight", {24, 16}},
                    {"mlp.up_proj.weight", {24, 16}},
                    {"mlp.down_proj.weight", {16, 24}}})
      .layers({1}, {{"self_attn.q_proj.weight", {32, 16}},
                    {"self_attn.o_proj.weight", {16, 32}},
                    {"self_attn.g_proj.weight", {4, 16}},
                    {"moe.gate.weight", {4, 16}},
                    {"moe.router_bias", {4}},
                    {"moe.gate_proj.weight", {4, 6, 16}},
                    {"moe.up_proj.weight", {4, 6, 16}},
                    {"moe.down_proj.weight", {4, 16, 6}},
                    {"share_expert.gate_proj.weight", {12, 16}},
                    {"share_expert.up_proj.weight", {12, 16}},
                    {"share_expert.down_proj.weight", {16, 12}}});
}

TEST(Step, TheListsOfAReleaseBecomeKeysForEachKindOfLayer) {
  const TinyResult result = published_step().convert();
  EXPECT_EQ(result.key("attention.head_count"), "2,4");
  EXPECT_EQ(result.key("attention.sliding_window_pattern"), "0,1");
  EXPECT_EQ(result.key("rope.freq_base_swa"), "50");
  EXPECT_EQ(result.key("rope.dimension_count"), "8");  // of which llama.cpp takes half
  EXPECT_EQ(result.key("rope.dimension_count_swa"), "8");
  EXPECT_EQ(result.key("swiglu_clamp_exp"), "0,7");
}

TEST(Step, NormsGetOneAddedAndStackedExpertsStayAsTheyAre) {
  const TinyModel model = published_step();
  const TinyResult result = model.convert();
  std::vector<float> norm = model.values("model.layers.1.self_attn.k_norm.weight");
  for (float& weight : norm) weight += 1;
  EXPECT_EQ(result.values("blk.1.attn_k_norm.weight"), norm);
  for (const char* role : {"gate", "up", "down"}) {
    EXPECT_EQ(result.values(fmt::format("blk.1.ffn_{}_exps.weight", role)),
              model.values(fmt::format("model.layers.1.moe.{}_proj.weight", role)));
  }
}

// The two pairs that turn have waves of 6.3 and 628 tokens, on either side of the 16 to 64 over which the factors
// blend.
TEST(Step, FrequencyFactorsAreFilledUpWithOnesToAWholeHead) {
  const TinyModel model = published_step().config(R"("rope_scaling": {"rope_type": "llama3", "factor": 2,
      "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 64})");
  EXPECT_THAT(model.convert().values("rope_freqs.weight"), testing::ElementsAre(1, 2, 1, 1));
}

}  // namespace
}  // namespace togguf::test
