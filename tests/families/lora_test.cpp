#include <gmock/gmock.h>

#include <cmath>

#include "families/lora/lora_update.h"
#include "tests/families/adapter_rig.h"

namespace togguf::test {
namespace {

using testing::Contains;
using testing::HasSubstr;

TEST(Lora, GivesTheMergedModelInEveryFamilyThatRepacks) {
  for (const std::string family :
       {"llama", "phi3", "command_r", "gemma2", "gpt2", "mixtral", "qwen3_next", "qwen3_5_moe", "lfm2"}) {
    SCOPED_TRACE(family);
    const TinyModel base = sample(family);
    AdapterRig rig(base);
    for (const auto& [name, tensor] : base.stored) {
      const bool in_block = name.starts_with("model.layers.") || name.starts_with("h.");
      // One expert is left alone.
      if (in_block && tensor.shape.size() == 2 && name.find("experts.1.") == name.npos &&
          !name.ends_with("shared_expert_gate.weight")) {
        rig.adapt(name.substr(0, name.rfind('.')));
      }
    }
    rig.expect_same_as_merging();
  }
}

TEST(Lora, AdaptsTheEmbeddingAndTheHead) {
  AdapterRig rig(sample("llama"));
  rig.adapt("model.embed_tokens").adapt("lm_head").extra = {
      weight("base_model.model.lm_head.base_layer.weight", {32, 16}, sample("llama").values("lm_head.weight"))};
  rig.expect_same_as_merging();
}

TEST(Lora, FollowsEveryScalingOfPeft) {
  const auto check = [](std::string_view members, double query_scale, double key_scale, uint64_t key_rank) {
    SCOPED_TRACE(members);
    AdapterRig rig(sample("llama"), members);
    rig.adapt(kAdaptedQuery, query_scale).adapt(kAdaptedKey, key_scale, key_rank).expect_same_as_merging();
  };
  check(R"("use_rslora": true)", 6 / std::sqrt(2), 6 / std::sqrt(2), 2);
  check(R"("rank_pattern": {"k_proj": 4})", 3, 1.5, 4);
  check(R"("rank_pattern": {"k_proj": 4}, "use_rslora": true)", 6 / std::sqrt(2), 3, 4);
  check(R"("alpha_pattern": {"layers\\.[1-9]\\..*": 1, "_proj": 100})", 3, 0.5, 2);
  check(R"("alpha_pattern": {"^model.layers.1.self_attn.k_proj": 10}, "lora_alpha": 0)", 0, 5, 2);
}

TEST(Lora, WritesTheKeysOfAnAdapter) {
  AdapterRig rig(sample("llama"), R"("alora_invocation_tokens": [3, 4])");
  const Metadata keys = rig.adapt(kAdaptedQuery).load().model.metadata;
  EXPECT_EQ(keys.text("general.type"), "adapter");
  EXPECT_EQ(keys.text("adapter.type"), "lora");
  EXPECT_EQ(*keys.find("adapter.lora.alpha"), Value(6.0F));
  EXPECT_EQ(*keys.find("adapter.alora.invocation_tokens"), Value(std::vector<uint32_t>{3, 4}));
}

TEST(Lora, FindsModulesUnderTheirNamesInMemory) {
  AdapterRig rig(sample("llama"));
  rig.adapt(kAdaptedQuery).factors().renamed(".layers", ".language_model.layers").renamed(".weight", ".default.weight");
  EXPECT_TRUE(TinyResult{rig.load().model}.has("blk.0.attn_q.weight.lora_b"));
}

TEST(Lora, RefusesKindsThatGgufCannotExpress) {
  const std::map<std::string, std::string> settings = {{"peft_type", R"("IA3")"},
                                                       {"use_dora", "true"},
                                                       {"use_qalora", "true"},
                                                       {"lora_bias", "true"},
                                                       {"modules_to_save", R"(["lm_head"])"},
                                                       {"trainable_token_indices", R"({"embed_tokens":[1]})"},
                                                       {"layer_replication", "[[0,1]]"},
                                                       {"target_parameters", R"(["experts.down_proj"])"},
                                                       {"init_lora_weights", R"("pissa_niter_4")"},
                                                       {"invocation_string", R"("go")"}};
  for (const auto& [key, value] : settings) {
    const std::string setting = fmt::format(R"("{}": {})", key, value);
    EXPECT_THAT(AdapterRig(sample("llama"), setting).adapt(kAdaptedQuery).refusal(), HasSubstr(key + " is"));
  }
}

TEST(Lora, RefusesTensorsThatDoNotFit) {
  const std::pair<TensorList, const char*> cases[] = {
      {{{"model.norm.weight", {16}}}, "norm.weight is not a LoRA factor"},
      {{{"model.layers.0.mlp.up_proj.lora_A.weight", {2, 16}}}, "up_proj.lora_B.weight is missing"},
      {{{"model.layers.0.mlp.up_proj.lora_B.weight", {24, 2}}}, "up_proj.lora_A.weight is missing"},
      {{{"model.layers.0.mlp.up_proj.lora_A.weight", {3, 16}}, {"model.layers.0.mlp.up_proj.lora_B.weight", {24, 3}}},
       "a matrix of rank 2"},
      {{{"model.layers.0.mlp.up_proj.lora_A.weight", {2, 16}}, {"model.layers.0.mlp.up_proj.lora_B.weight", {25, 2}}},
       "[wrong-base]"},
      {{{"model.layers.7.mlp.up_proj.lora_A.weight", {2, 16}}, {"model.layers.7.mlp.up_proj.lora_B.weight", {24, 2}}},
       "no such weight"},
      {{{"model.embed_tokens.base_layer.weight", {33, 16}}}, "cannot add tokens"},
  };
  for (const auto& [tensors, expected] : cases) {
    AdapterRig rig(sample("llama"));
    rig.adapt(kAdaptedQuery).factors().tensors(tensors, "base_model.model.");
    EXPECT_THAT(rig.refusal(), HasSubstr(expected));
  }
}

TEST(Lora, RefusesModulesWhereLlamaCppCannotApplyIt) {
  const std::pair<const char*, const char*> cases[] = {{"gemma2", "model.embed_tokens"},
                                                       {"deepseek_v3", "model.layers.0.self_attn.kv_b_proj"},
                                                       {"glm4_moe", "model.layers.0.self_attn.o_proj"},
                                                       {"gemma3n", "model.per_layer_model_projection"}};
  for (const auto& [family, module] : cases) {
    EXPECT_THAT(AdapterRig(sample(family)).adapt("model.layers.0.mlp.up_proj").adapt(module).refusal(),
                HasSubstr(fmt::format("adapts {}.weight, where llama.cpp cannot", module)));
  }
}

TEST(Lora, LeavesOutATowersUpdateOnlyIfItIsZero) {
  for (const float value : {0.0F, 1.0F}) {
    AdapterRig rig(sample("llama").tensors({{"visual.q_proj.weight", {4, 4}}}));
    rig.adapt(kAdaptedQuery).extra = {weight("visual.q_proj.lora_A.weight", {2, 4}, std::vector<float>(8, 1)),
                                      weight("visual.q_proj.lora_B.weight", {4, 2}, std::vector<float>(8, value))};
    if (value == 0) {
      EXPECT_THAT(test::texts_of(rig.load().notices), Contains(HasSubstr("their updates are zero")));
    } else {
      EXPECT_THAT(rig.refusal(), HasSubstr("adapts visual.q_proj.weight"));
    }
  }
}

TEST(Lora, NeedsABaseExactlyWhenTheSourceIsAnAdapter) {
  const Scratch folder;
  const auto refusal = [&](const families::LoadOptions& options) {
    return error_of([&] { families::load_checkpoint(folder.path(), options); });
  };
  EXPECT_THAT(refusal({.base = folder.path()}), HasSubstr("[not-an-adapter]"));
  folder.write("adapter_config.json", "{}");
  EXPECT_THAT(refusal({}), HasSubstr("[needs-base]"));
}

TEST(Lora, FindsTheBaseThatItNamesAndSaysThatItIsNoModel) {
  AdapterRig rig(sample("llama"));
  const auto load_naming = [&rig](const std::string& base) {
    rig.adapt(kAdaptedQuery).factors().config(fmt::format(R"("base_model_name_or_path": "{}")", base));
    return families::load_checkpoint(rig.saved().path(), {});
  };
  // Some trainers leave the base's config in the folder.
  std::filesystem::copy(rig.base_folder() / "config.json", rig.saved().path());
  EXPECT_THAT(load_naming(rig.base_folder().path()).notices, Contains(testing::Field(&Notice::code, "adapter-alone")));
  for (const char* absent : {"/no/such/folder", "hf://example/model"}) {
    EXPECT_THAT(error_of([&] { load_naming(absent); }), testing::AllOf(HasSubstr(absent), HasSubstr("[needs-base]")));
  }
}

TEST(Lora, LeavesOutACopyOfTheEmbeddingOnlyIfItIsUnchanged) {
  const std::string name = "model.embed_tokens.weight";
  std::vector<float> values = sample("llama").values(name);
  AdapterRig rig(sample("llama"));
  rig.adapt(kAdaptedQuery).extra = {weight("base_model.model." + name, {32, 16}, values)};
  EXPECT_EQ(rig.load().model.tensors.size(), 2);
  values[100] += 0.01F;
  rig.extra = {weight("base_model.model." + name, {32, 16}, values)};
  EXPECT_THAT(rig.refusal(), HasSubstr("[needs-merge]"));
}

TEST(LoraUpdate, RefusesViewsThatAreNoChoiceOfRowsAndColumns) {
  const View first = view_in_memory("first", {4, 4}, std::vector<float>(16));
  const View second = view_in_memory("second", {4, 4}, std::vector<float>(16));
  const View factor = view_in_memory("factor", {4, 1}, {1, 2, 3, 4});
  families::LoraUpdates updates = {{"first", {factor, factor, 4}}, {"second", {factor, factor, 4}}};
  for (const View& view : {first.reshape({2, 8}), first.reshape({2, 2, 2, 2}).transpose(1, 2).reshape({4, 4}),
                           first.exp(), first.reshape({16}), View::concat({first, second})}) {
    EXPECT_THAT(error_of([&] { families::carry_updates({"tensor", view}, updates, false); }),
                HasSubstr("no adapter can follow"));
  }
}

}  // namespace
}  // namespace togguf::test
