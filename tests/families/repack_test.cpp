#include <gmock/gmock.h>

#include <cmath>

#include "tests/families/samples/samples.h"

namespace togguf::test {
namespace {

using Floats = std::vector<float>;

const std::string kFirstLayer = "model.layers.0.";
const std::string kSecondLayer = "model.layers.1.";

// result[i][j][k] = values[offset + i * strides[0] + j * strides[1] + k * strides[2]]
Floats gathered(const Floats& values, size_t offset, const Shape& shape, const Shape& strides) {
  Floats result;
  for (size_t i = 0; i < shape[0]; ++i) {
    for (size_t j = 0; j < shape[1]; ++j) {
      for (size_t k = 0; k < shape[2]; ++k)
        result.push_back(values.at(offset + i * strides[0] + j * strides[1] + k * strides[2]));
    }
  }
  return result;
}

Floats affine(Floats values, float addend, float factor) {
  for (float& value : values) value = (value + addend) * factor;
  return values;
}

TEST(Repack, LlamaInterleavesTheHalvesOfEachQueryAndKeyHeadWithTheirBiases) {
  const TinyModel model = sample("llama")
                              .config(R"("attention_bias": true)")
                              .layers({0, 1}, {{"self_attn.q_proj.bias", {16}},
                                               {"self_attn.k_proj.bias", {8}},
                                               {"self_attn.v_proj.bias", {8}},
                                               {"self_attn.o_proj.bias", {16}}});
  const TinyResult result = model.convert();
  for (const std::string kind : {"weight", "bias"}) {
    const auto source = [&kind](char part) { return fmt::format("model.layers.0.self_attn.{}_proj.{}", part, kind); };
    EXPECT_EQ(result.values("blk.0.attn_q." + kind),
              model.rows(source('q'), {0, 4, 1, 5, 2, 6, 3, 7, 8, 12, 9, 13, 10, 14, 11, 15}));
    EXPECT_EQ(result.values("blk.0.attn_k." + kind), model.rows(source('k'), {0, 4, 1, 5, 2, 6, 3, 7}));
    EXPECT_EQ(result.values("blk.0.attn_v." + kind), model.values(source('v')));
  }
}

TEST(Repack, OnlyFamiliesWhoseRopeTurnsNeighboursInterleave) {
  const std::string source = kSecondLayer + "self_attn.k_proj.weight";
  const std::set<std::string> interleaving = {"llama", "mistral", "ministral3", "mixtral"};
  for (const FamilySample& each : family_samples()) {
    if (!each.model.stored.contains(source)) continue;
    const bool moved = each.model.convert().values("blk.1.attn_k.weight") != each.model.values(source);
    EXPECT_EQ(moved, interleaving.contains(each.name)) << each.name;
  }
}

TEST(Repack, OnlyNormsThatScaleByOnePlusTheirWeightGetTheOneAdded) {
  const std::set<std::string> offset = {"gemma", "gemma2", "gemma3", "qwen3_next", "qwen3_5", "qwen3_5_moe"};
  for (const FamilySample& each : family_samples()) {
    const TinyResult result = each.model.convert();
    for (const auto& [name, tensor] : each.model.stored) {
      if (name.find("norm") == std::string::npos) continue;
      const bool adds_one = offset.contains(each.name) && !name.ends_with("linear_attn.norm.weight");
      EXPECT_EQ(result.values(*tensor.targets.begin()), affine(each.model.values(name), adds_one ? 1 : 0, 1))
          << each.name << " " << name;
    }
  }
}

TEST(Repack, Gpt2TransposesItsConvolutions) {
  const TinyModel model = sample("gpt2");
  EXPECT_EQ(model.convert().values("blk.0.ffn_up.weight"),
            gathered(model.values("h.0.mlp.c_fc.weight"), 0, {1, 64, 16}, {0, 1, 64}));
}

TEST(Repack, ExpertsStackInTheOrderOfTheirNumbersNotOfTheirNames) {
  TinyModel model = sample("qwen3_moe").config(R"("num_experts": 12)").layers({0, 1}, {{"mlp.gate.weight", {12, 16}}});
  Floats expected;
  for (int i = 0; i < 12; ++i) {
    model.layers({0, 1}, renamed({{"mlp.experts.#.gate_proj.weight", {6, 16}},
                                  {"mlp.experts.#.up_proj.weight", {6, 16}},
                                  {"mlp.experts.#.down_proj.weight", {16, 6}}},
                                 "#", std::to_string(i)));
    const Floats expert = model.values(fmt::format("model.layers.0.mlp.experts.{}.up_proj.weight", i));
    expected.insert(expected.end(), expert.begin(), expert.end());
  }
  const TinyResult result = model.convert();
  EXPECT_EQ(result.view("blk.0.ffn_up_exps.weight").shape(), (Shape{12, 6, 16}));
  EXPECT_EQ(result.values("blk.0.ffn_up_exps.weight"), expected);
}

TEST(Repack, FusedExpertsSplitInEitherLayoutEvenWhenOneTensorIsSquare) {
  for (const uint64_t width : {6, 8, 16}) {
    for (const bool transposed : {false, true}) {
      SCOPED_TRACE(fmt::format("width {}, transposed {}", width, transposed));
      TinyModel model =
          sample("qwen3_moe").config(fmt::format(R"("moe_intermediate_size": {})", width)).without("experts");
      model.layers({0, 1},
                   {{"mlp.experts.gate_up_proj", transposed ? Shape{4, 16, 2 * width} : Shape{4, 2 * width, 16}},
                    {"mlp.experts.down_proj", transposed ? Shape{4, width, 16} : Shape{4, 16, width}}});
      const TinyResult result = model.convert();
      const Floats fused = model.values(kFirstLayer + "mlp.experts.gate_up_proj");
      const Shape strides = transposed ? Shape{32 * width, 1, 2 * width} : Shape{32 * width, 16, 1};
      EXPECT_EQ(result.values("blk.0.ffn_gate_exps.weight"), gathered(fused, 0, {4, width, 16}, strides));
      EXPECT_EQ(result.values("blk.0.ffn_up_exps.weight"),
                gathered(fused, width * strides[1], {4, width, 16}, strides));
      EXPECT_EQ(result.values("blk.0.ffn_down_exps.weight"),
                gathered(model.values(kFirstLayer + "mlp.experts.down_proj"), 0, {4, 16, width},
                         transposed ? Shape{16 * width, 1, 16} : Shape{16 * width, width, 1}));
    }
  }
}

TEST(Repack, GptOssSeparatesAlternateColumnsIntoGateAndUp) {
  const TinyModel model = sample("gpt_oss");
  const TinyResult result = model.convert();
  const auto source = [&model](const char* name) { return model.values(kFirstLayer + "mlp.experts." + name); };
  EXPECT_EQ(result.values("blk.0.ffn_gate_exps.weight"), gathered(source("gate_up_proj"), 0, {4, 6, 16}, {192, 2, 12}));
  EXPECT_EQ(result.values("blk.0.ffn_up_exps.weight"), gathered(source("gate_up_proj"), 1, {4, 6, 16}, {192, 2, 12}));
  EXPECT_EQ(result.values("blk.0.ffn_up_exps.bias"), gathered(source("gate_up_proj_bias"), 1, {1, 4, 6}, {0, 12, 2}));
  EXPECT_EQ(result.values("blk.0.ffn_down_exps.weight"), gathered(source("down_proj"), 0, {4, 16, 6}, {96, 1, 16}));
}

TEST(Repack, LatentAttentionSplitsEachHeadAndTransposesItsKeys) {
  const TinyModel model = sample("deepseek_v3");
  const TinyResult result = model.convert();
  const std::string source = kFirstLayer + "self_attn.kv_b_proj.weight";
  EXPECT_EQ(result.view("blk.0.attn_k_b.weight").shape(), (Shape{2, 5, 2}));
  EXPECT_EQ(result.values("blk.0.attn_k_b.weight"), gathered(model.values(source), 0, {2, 5, 2}, {25, 1, 5}));
  EXPECT_EQ(result.values("blk.0.attn_v_b.weight"), model.rows(source, {2, 3, 4, 7, 8, 9}));
}

TEST(Repack, LatentAttentionInterleavesOnlyItsRotaryRowsWhenTheModelPairsHalves) {
  const TinyModel model = sample("deepseek_v3").config(R"("rope_interleave": false)");
  const TinyResult result = model.convert();
  EXPECT_EQ(result.values("blk.0.attn_q_b.weight"),
            model.rows(kFirstLayer + "self_attn.q_b_proj.weight", {0, 1, 2, 4, 3, 5, 6, 7, 8, 10, 9, 11}));
  EXPECT_EQ(result.values("blk.0.attn_kv_a_mqa.weight"),
            model.rows(kFirstLayer + "self_attn.kv_a_proj_with_mqa.weight", {0, 1, 2, 3, 4, 5, 7, 6, 8}));
}

TEST(Repack, Qwen3NextGathersQueriesKeysAndValuesFromItsKeyHeads) {
  const TinyModel model = sample("qwen3_next");
  const TinyResult result = model.convert();
  const std::string source = kFirstLayer + "linear_attn.in_proj_qkvz.weight";
  EXPECT_EQ(result.values("blk.0.attn_qkv.weight"),
            model.rows(source, {0, 1, 12, 13, 2, 3, 14, 15, 4, 5, 6, 7, 16, 17, 18, 19}));
  EXPECT_EQ(result.values("blk.0.attn_gate.weight"), model.rows(source, {8, 9, 10, 11, 20, 21, 22, 23}));
  EXPECT_EQ(result.values("blk.0.ssm_dt.bias"), model.values(kFirstLayer + "linear_attn.dt_bias"));
}

TEST(Repack, Qwen35TilesItsValueHeadsInEveryTensorThatHasThem) {
  const TinyModel model = sample("qwen3_5");
  const TinyResult result = model.convert();
  const std::string source = kFirstLayer + "linear_attn.";
  const std::vector<int> heads = {0, 2, 1, 3};
  const std::vector<int> channels = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15};
  EXPECT_EQ(result.values("blk.0.attn_qkv.weight"), model.rows(source + "in_proj_qkv.weight", channels));
  EXPECT_EQ(result.values("blk.0.ssm_conv1d.weight"), model.rows(source + "conv1d.weight", channels));
  EXPECT_EQ(result.values("blk.0.attn_gate.weight"), model.rows(source + "in_proj_z.weight", {0, 1, 4, 5, 2, 3, 6, 7}));
  EXPECT_EQ(result.values("blk.0.ssm_alpha.weight"), model.rows(source + "in_proj_a.weight", heads));
  EXPECT_EQ(result.values("blk.0.ssm_beta.weight"), model.rows(source + "in_proj_b.weight", heads));
  EXPECT_EQ(result.values("blk.0.ssm_dt.bias"), model.rows(source + "dt_bias", heads));
  EXPECT_FLOAT_EQ(result.values("blk.0.ssm_a")[1], -std::exp(model.values(source + "A_log")[2]));
  EXPECT_EQ(gathered(result.values("blk.0.ssm_out.weight"), 2, {1, 16, 2}, {0, 8, 1}),
            gathered(model.values(source + "out_proj.weight"), 4, {1, 16, 2}, {0, 8, 1}));
}

TEST(Repack, MambaStoresItsDecayNegatedAndItsNormByGroup) {
  const TinyModel model = sample("nemotron_h_moe");
  const TinyResult result = model.convert();
  EXPECT_EQ(result.view("blk.0.ssm_a").shape(), (Shape{4, 1}));
  EXPECT_EQ(result.view("blk.0.ssm_norm.weight").shape(), (Shape{2, 6}));
  EXPECT_FLOAT_EQ(result.values("blk.0.ssm_a")[3], -std::exp(model.values(kFirstLayer + "mixer.A_log")[3]));
}

TEST(Repack, GemmaFoldsAnUnusualAttentionScaleIntoItsQueries) {
  const TinyModel gemma2 = sample("gemma2").config(R"("query_pre_attn_scalar": 32)");
  EXPECT_EQ(gemma2.convert().values("blk.0.attn_q.weight"),
            affine(gemma2.values(kFirstLayer + "self_attn.q_proj.weight"), 0, 0.5));
  const TinyModel gemma3 = sample("gemma3").config(R"("query_pre_attn_scalar": 32)");
  const TinyResult result = gemma3.convert();
  EXPECT_EQ(result.values("blk.0.attn_q_norm.weight"),
            affine(gemma3.values(kFirstLayer + "self_attn.q_norm.weight"), 1, 0.5));
  EXPECT_EQ(result.values("blk.0.attn_q.weight"), gemma3.values(kFirstLayer + "self_attn.q_proj.weight"));
}

TEST(Repack, Gemma3nPadsItsPerLayerTableWithZeros) {
  const TinyModel model = sample("gemma3n");
  Floats expected = model.values("model.embed_tokens_per_layer.weight");
  expected.resize(32 * 512);
  EXPECT_EQ(model.convert().values("per_layer_token_embd.weight"), expected);
}

TEST(Repack, ABiasThatLlamaCppInsistsOnIsZeroWhenTheModelHasNone) {
  const auto bias_of = [](const char* family, const char* flag, const char* stored, const char* written) {
    return sample(family).config(fmt::format(R"("{}": false)", flag)).without(stored).convert().values(written);
  };
  EXPECT_EQ(bias_of("gpt_oss", "attention_bias", "_proj.bias", "blk.0.attn_output.bias"), Floats(16));
  EXPECT_EQ(bias_of("lfm2_moe", "use_expert_bias", "expert_bias", "blk.1.exp_probs_b.bias"), Floats(4));
  EXPECT_EQ(bias_of("minimax_m2", "use_routing_bias", "correction", "blk.1.exp_probs_b.bias"), Floats(4));
  EXPECT_EQ(bias_of("nemotron_h", "use_conv_bias", "conv1d.bias", "blk.0.ssm_conv1d.bias"), Floats(20));
}

}  // namespace
}  // namespace togguf::test
