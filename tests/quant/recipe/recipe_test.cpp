#include "quant/recipe/recipe.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "quant/recipe/mixes.h"
#include "quant/recipe/overrides.h"
#include "tests/quant/recipe/model_facts.h"
#include "tests/support/scratch.h"

namespace togguf::quant {
namespace {

using test::error_of;
using test::OutlinedModel;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view kWarnedTypes[] = {"tq1_0", "tq2_0", "q2_0", "q1_0", "nvfp4", "f8_e4m3"};

RecipeOptions overriding(std::initializer_list<std::string_view> texts) {
  RecipeOptions options;
  for (const std::string_view text : texts) options.tensor_types.push_back(parse_override(text));
  return options;
}

TEST(Recipe, MixesGiveTheTypesThatLlamaQuantizeGives) {
  const struct {
    test::ModelOutline model;
    bool imatrix;
    const char* mix;
    const char* tensor;
    const char* type;
  } cases[] = {
      {{}, false, "q4_k_m", "output", "Q6_K"},
      {{}, false, "q4_k_m", "token_embd", "Q4_K"},
      {{.tied = true}, false, "Q4_K", "token_embd", "Q6_K"},
      {{}, false, "q4_k_m", "blk.1.attn_v", "Q6_K"},
      {{}, false, "q4_k_m", "blk.2.attn_v", "Q4_K"},
      {{}, false, "q4_k_m", "blk.4.ffn_down", "Q6_K"},
      {{}, false, "q4_k_m", "blk.14.ffn_down", "Q6_K"},
      {{}, false, "q4_k_m", "blk.0.attn_norm", "F32"},
      {{.layers = 80, .value_heads = 1}, false, "q4_k_m", "blk.10.attn_v", "Q5_K"},
      {{.layers = 80}, false, "q4_k_m", "blk.10.attn_v", "Q4_K"},
      {{.architecture = "qwen2", .layers = 80}, false, "q3_k_s", "blk.10.attn_v", "Q5_K"},
      {{.experts = 8}, false, "q2_k", "blk.5.attn_k", "Q8_0"},
      {{.experts = 9}, false, "q2_k", "blk.5.attn_k", "Q2_K"},
      {{.experts = 8}, false, "q3_k_l", "blk.5.attn_output", "Q3_K"},
      {{.experts = 9}, false, "q4_k_s", "blk.1.ffn_down_shexp", "Q5_K"},
      {{.experts = 9}, true, "iq2_xs", "blk.0.ffn_down_shexp", "Q2_K"},
      {{.experts = 9}, true, "iq2_xs", "blk.1.ffn_down_exps", "IQ2_XS"},
      {{.experts = 9}, false, "q4_k_m", "blk.1.ffn_gate_inp", "F32"},
      {{.experts = 9}, false, "mxfp4_moe", "blk.1.ffn_up_exps", "MXFP4"},
      {{.experts = 9}, false, "mxfp4_moe", "blk.1.ffn_up_shexp", "Q8_0"},
      {{}, true, "q4_0", "blk.1.ffn_down", "Q4_1"},
      {{}, false, "q4_0", "blk.1.ffn_down", "Q4_0"},
      {{.value_heads = 2}, false, "iq4_xs", "blk.9.attn_v", "Q5_K"},
      {{.architecture = "falcon"}, false, "q4_k_m", "blk.1.ffn_down", "Q5_K"},
      {{.feed_forward = 96}, false, "q4_k_m", "blk.2.ffn_down", "Q5_0"},
      {{.feed_forward = 96}, false, "iq3_s", "blk.2.ffn_down", "IQ4_NL"},
      {{.feed_forward = 80}, false, "q8_0", "blk.2.ffn_down", "F16"},
      {{.width = 96}, false, "q2_k", "output", "Q8_0"},
      {{}, false, "q2_0", "token_embd", "Q4_K"},
      {{}, false, "q1_0", "token_embd", "Q1_0"},
      {{}, false, "q1_0", "output", "Q6_K"},
      {{.experts = 8}, false, "q2_0", "blk.5.attn_k", "Q8_0"},
      {{.feed_forward = 96}, false, "q2_0", "blk.2.ffn_down", "Q4_0"},
  };
  for (const auto& expected : cases) {
    OutlinedModel model(expected.model);
    if (expected.imatrix) model.with_imatrix();
    EXPECT_EQ(model.types(expected.mix).at(std::string(expected.tensor) + ".weight"), expected.type)
        << expected.mix << " " << expected.tensor;
  }
}

TEST(Recipe, EveryTypeFitsItsRowsWhateverTheShapesAndTheOrder) {
  std::mt19937 random(1);
  for (const std::string& name : file_type_names()) {
    OutlinedModel model(
        {.layers = 9, .experts = 4, .width = 16U << random() % 5, .feed_forward = 24 * (1 + random() % 40)});
    const auto types = model.with_imatrix().types(name);
    std::ranges::shuffle(model.tensors, random);
    EXPECT_EQ(model.types(name), types) << name;
    EXPECT_LE(std::ssize(model.notices), 1 + std::ranges::count(kWarnedTypes, name)) << name;
    for (const TensorFacts& tensor : model.tensors) {
      const TensorType type = parse_tensor_type(types.at(tensor.name));
      EXPECT_EQ(row_length(tensor.shape) % layout_of(type).block_weights, 0U) << name << " " << tensor.name;
    }
  }
}

TEST(Recipe, AutoKeepsThePrecisionOfMostWeights) {
  for (const TensorType type : {TensorType::F16, TensorType::BF16, TensorType::F32}) {
    OutlinedModel model({.native = type});
    model.at("output.weight").native_type = TensorType::F32;
    EXPECT_EQ(model.recipe("auto").name, name_of(type));
  }
  EXPECT_EQ(OutlinedModel({.native = TensorType::Q4_0}).recipe("auto").file_type, 32U);
}

TEST(Recipe, AutoIsNamedAfterOverridesThatQuantizeMostWeights) {
  for (const TensorType native : {TensorType::BF16, TensorType::Q4_0}) {
    EXPECT_EQ(OutlinedModel({.native = native}).recipe("auto", overriding({"ffn=q4_0"})).name, "Q4_0");
    EXPECT_EQ(OutlinedModel({.native = native}).recipe("auto", overriding({"attn_v=q4_0"})).name, "BF16");
  }
}

TEST(Recipe, InklingsTapsScalesAndQueriesAreNeverNarrowed) {
  OutlinedModel model({.architecture = "inkling2", .layers = 0});
  std::map<std::string, std::string> expected;
  for (const std::string part : {"attn_k_conv", "ffn_post_conv", "attn_q_clip", "attn_res_query", "attn_rel_bias"}) {
    expected["blk.0." + part + ".weight"] = "F32";
  }
  model.tensors.clear();
  for (const auto& entry : expected) model.tensors.push_back({entry.first, {32, 32}, TensorType::F32, {}, false});
  EXPECT_EQ(model.types("bf16"), expected);
  EXPECT_EQ(model.types("q8_0"), expected);
}

TEST(Recipe, FloatFilesKeepWhatTheRuntimeNeedsInF32) {
  OutlinedModel model({.layers = 0});
  const std::map<std::string, std::string> expected = {
      {"blk.0.ssm_conv1d.weight", "F32"},     {"blk.0.ffn_up_exps.bias", "F32"}, {"blk.0.ssm_norm.weight", "F32"},
      {"blk.0.attn_q.weight.lora_a", "BF16"}, {"v.patch_embd.weight", "F32"},    {"blk.0.laurel_l.weight", "BF16"}};
  model.tensors.clear();
  for (const auto& entry : expected) model.tensors.push_back({entry.first, {32, 32}, TensorType::BF16, {}, false});
  EXPECT_EQ(model.types("bf16"), expected);
  EXPECT_EQ(model.types("f16").at("v.patch_embd.weight"), "F16");
  EXPECT_EQ(model.types("q8_0").at("blk.0.laurel_l.weight"), "BF16");
}

// The types are those of llama.cpp build 12651.
TEST(Recipe, AnArchitecturesExceptionsHoldForItAlone) {
  const auto type_of = [](const char* architecture, const std::string& name) {
    OutlinedModel model({.architecture = architecture, .layers = 1});
    model.tensors.push_back({.name = name, .shape = {2, 256}, .native_type = TensorType::BF16});
    return model.types("q4_k_m").at(name);
  };
  EXPECT_EQ(type_of("xing4_0", "blk.0.hc_attn_base.weight"), "BF16");
  EXPECT_EQ(type_of("vllm-decision2", "decision.head.weight"), "BF16");
  EXPECT_EQ(type_of("muse-spark", "blk.0.attn_gate.weight"), "Q8_0");
  for (const char* name : {"blk.0.hc_attn_base.weight", "decision.head.weight", "blk.0.attn_gate.weight"}) {
    EXPECT_EQ(type_of("llama", name), "Q4_K");
  }
  EXPECT_EQ(type_of("llama", "blk.0.indexer.k_proj.weight"), "BF16");
}

TEST(Recipe, ALoopedModelIsAsDeepAsTheLayersThatItRuns) {
  OutlinedModel model({.architecture = "nanbeige", .layers = 16});
  EXPECT_EQ(model.types("q4_k_s").at("blk.3.ffn_down.weight"), "Q4_K");
  model.metadata.set("nanbeige.num_loops", uint32_t{2});
  EXPECT_EQ(model.types("q4_k_s").at("blk.3.ffn_down.weight"), "Q5_K");
}

TEST(Recipe, Mxfp4MoeGivesLatentAttentionsStacksEightBits) {
  OutlinedModel model({.layers = 1, .experts = 4});
  model.tensors.push_back({.name = "blk.0.attn_k_b.weight", .shape = {4, 2, 256}, .native_type = TensorType::BF16});
  EXPECT_EQ(model.types("mxfp4_moe").at("blk.0.attn_k_b.weight"), "Q8_0");
}

TEST(Recipe, AnOverrideOfThePerLayerEmbeddingComesBeforeTheEmbeddingsType) {
  OutlinedModel model({.layers = 1});
  model.tensors.push_back({.name = "per_layer_token_embd.weight", .shape = {2, 256}, .native_type = TensorType::BF16});
  RecipeOptions options = overriding({"token_embd=q4_0"});
  options.token_embedding_type = TensorType::Q5_0;
  EXPECT_EQ(model.types("q8_0", options).at("per_layer_token_embd.weight"), "Q4_0");
  EXPECT_EQ(model.types("q8_0", options).at("token_embd.weight"), "Q5_0");
}

TEST(Recipe, Mxfp4ExpertsStayUnlessAnotherQuantizedTypeIsAsked) {
  OutlinedModel model({.layers = 1, .experts = 4});
  model.at("blk.0.ffn_up_exps.weight").native_type = TensorType::MXFP4;
  for (const char* type : {"auto", "f32", "bf16", "mxfp4_moe"}) {
    EXPECT_EQ(model.types(type).at("blk.0.ffn_up_exps.weight"), "MXFP4");
    EXPECT_EQ(model.recipe(type).file_type, 38U);
  }
  EXPECT_EQ(model.types("q4_k_m").at("blk.0.ffn_up_exps.weight"), "Q4_K");
  EXPECT_THAT(test::texts_of(model.notices), ElementsAre(HasSubstr("MXFP4")));
}

TEST(Recipe, ACheckpointsInt4WeightsStayExactUnderQ4_0) {
  EXPECT_EQ(OutlinedModel({.native = TensorType::Q4_0}).with_imatrix().types("q4_0").at("blk.0.ffn_down.weight"),
            "Q4_0");
}

TEST(Recipe, AGgufIsRequantizedOnlyWhenAllowed) {
  OutlinedModel model({.native = TensorType::Q8_0});
  model.from_gguf = true;
  model.metadata.set("general.file_type", uint32_t{7});
  model.at("blk.0.attn_q.weight").native_type = TensorType::I32;
  EXPECT_EQ(model.recipe("auto").name, "Q8_0");
  EXPECT_EQ(model.recipe("copy").types, model.recipe("q8_0").types);
  EXPECT_THAT(error_of([&] { model.recipe("q4_k_m"); }), HasSubstr("[already-quantized]"));
  RecipeOptions options;
  options.allow_requantize = true;
  EXPECT_EQ(model.types("q4_k_m", options).at("blk.0.attn_k.weight"), "Q4_K");
  EXPECT_EQ(model.types("q4_k_m", options).at("blk.0.attn_q.weight"), "I32");
}

TEST(Recipe, AnFp8GgufIsQuantizedLikeOneOfFloats) {
  OutlinedModel model({.native = TensorType::F8_E4M3});
  model.from_gguf = true;
  EXPECT_EQ(model.types("q4_k_m").at("blk.0.attn_k.weight"), "Q4_K");
}

TEST(Recipe, LowBitTypesAskForAnImatrixAndSpareTheTensorsThatItMisses) {
  OutlinedModel model;
  for (const char* type : {"iq1_s", "iq2_m", "iq3_xs", "q2_k_s"}) {
    EXPECT_THAT(error_of([&] { model.recipe(type); }), HasSubstr("[needs-imatrix]")) << type;
  }
  model.with_imatrix().at("blk.15.ffn_up.weight").has_importance = false;
  EXPECT_EQ(model.types("iq1_s").at("blk.15.ffn_up.weight"), "Q2_K");
  EXPECT_THAT(test::texts_of(model.notices), ElementsAre(HasSubstr("blk.15.ffn_up.weight")));
  EXPECT_EQ(model.types("q2_k_s").at("blk.15.ffn_up.weight"), "Q3_K");
  EXPECT_EQ(model.types("iq1_s", {.pure = true}).at("output.weight"), "Q2_K");
  EXPECT_THAT(test::texts_of(model.notices), ElementsAre(HasSubstr("token_embd.weight, output.weight")));
  EXPECT_EQ(model.types("iq1_s", overriding({"token_embd=iq1_s"})).at("token_embd.weight"), "IQ1_S");
}

TEST(Recipe, WarnsOfTernaryTypesAndOfAnImatrixThatNothingUses) {
  OutlinedModel model;
  model.with_imatrix().recipe("auto");
  EXPECT_THAT(test::texts_of(model.notices), ElementsAre(HasSubstr("importance matrix has no effect")));
  model.recipe("tq2_0");
  EXPECT_THAT(test::texts_of(model.notices), ElementsAre(HasSubstr("ternary")));
}

TEST(Recipe, RoundingToAnUnscaledFloatTypeSparesTheVocabularyAndWarns) {
  for (const char* type : {"NVFP4", "F8_E4M3"}) {
    OutlinedModel model({.experts = 8});
    const auto types = model.types(type);
    EXPECT_EQ(types.at("blk.0.attn_k.weight"), type);
    EXPECT_EQ(types.at("token_embd.weight"), "Q8_0");
    EXPECT_EQ(types.at("output.weight"), "Q8_0");
    EXPECT_THAT(model.notices, ElementsAre(testing::Field(&Notice::code, "unscaled-type")));
  }
}

TEST(Recipe, AnUnknownTypeIsAUsageError) { EXPECT_THROW(OutlinedModel().recipe("q9_z"), UsageError); }

TEST(Overrides, HoldUnderEveryTypeAndChangeNoOtherTensor) {
  OutlinedModel model;
  model.with_imatrix().at("token_embd.weight").has_importance = true;
  for (const std::string& name : file_type_names()) {
    for (const bool pure : {false, true}) {
      RecipeOptions options;
      options.pure = pure;
      auto expected = model.types(name, options);
      expected["blk.0.attn_v.weight"] = "Q5_1";
      expected["output.weight"] = "F16";
      options.tensor_types = {parse_override(R"(BLK\.0\.attn_v=q5_1)")};
      options.output_tensor_type = TensorType::F16;
      EXPECT_EQ(model.types(name, options), expected) << name;
      EXPECT_EQ(std::ssize(model.notices), std::ranges::count(kWarnedTypes, name)) << name;
    }
  }
}

TEST(Overrides, ThatCannotHoldSaySo) {
  OutlinedModel model({.experts = 4, .feed_forward = 96});
  const auto types =
      model.types("bf16", overriding({"wombat=q8_0", "ffn_gate=q8_0", "ffn_gate_exps=q4_0", "down=q4_k"}));
  EXPECT_EQ(types.at("blk.0.ffn_gate_inp.weight"), "F32");
  EXPECT_EQ(types.at("blk.0.ffn_gate_exps.weight"), "Q8_0");
  EXPECT_THAT(test::texts_of(model.notices), Contains(HasSubstr("wombat=q8_0 matches no tensor")));
  EXPECT_THAT(test::texts_of(model.notices), Contains(HasSubstr("blk.{0-15}.ffn_gate_inp.weight")));
  EXPECT_THAT(test::texts_of(model.notices), Contains(HasSubstr("ffn_gate_exps=q4_0 has no effect")));
  EXPECT_THAT(test::texts_of(model.notices), Contains(HasSubstr("blk.{0-15}.ffn_down_exps.weight")));
}

TEST(Overrides, TheOutputFlagsFindTheOutputMatrix) {
  RecipeOptions options;
  options.leave_output_tensor = true;
  EXPECT_EQ(OutlinedModel().types("q4_0", options).at("output.weight"), "BF16");
  options.output_tensor_type = TensorType::Q5_0;
  EXPECT_EQ(OutlinedModel({.tied = true}).types("q4_0", options).at("token_embd.weight"), "Q5_0");
}

TEST(Overrides, BadOnesAreRefused) {
  for (const char* text : {"attn_v", "=q8_0", "attn_v=", "attn_v=q4_k_m", "attn_v=i32", "attn_(=q8_0"}) {
    EXPECT_THROW(parse_override(text), UsageError) << text;
  }
}

TEST(Overrides, AFileMayComeFromWindowsAndHoldComments) {
  const test::Scratch scratch;
  const auto read = read_overrides(scratch.write("a",
                                                 "\xEF\xBB\xBF"
                                                 "attn_v=Q8_0\tup=f16\r\n\r\n# a note\r\ndown=q6_k"));
  ASSERT_EQ(read.size(), 3U);
  EXPECT_EQ(read[0].pattern, "attn_v");
  EXPECT_EQ(read[2].type, TensorType::Q6_K);
  EXPECT_THAT(error_of([&] { read_overrides(scratch.write("b", "up=f16\nup=q9\n")); }), HasSubstr("b: line 2: 'q9'"));
}

}  // namespace
}  // namespace togguf::quant
