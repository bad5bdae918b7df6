#include "families/load.h"

#include <gmock/gmock.h>

#include "families/registry.h"
#include "tests/families/tiny_model.h"
#include "tests/support/scratch.h"
#include "tests/support/weights.h"

namespace togguf::test {
namespace {

using testing::HasSubstr;

TinyResult load_tiny(const Path& folder) {
  families::LoadedSource loaded = families::load_checkpoint(folder, {});
  return {std::move(loaded.model), std::move(loaded.notices)};
}

std::string family_name_or_error(std::string_view config) {
  std::string name;
  const std::string error =
      error_of([&] { name = families::find_family(io::Json::parse(config, "config.json")).name; });
  return name + error;
}

TEST(LoadCheckpoint, GivesTheFamilysTensorsAndATokenForEachRowOfTheEmbedding) {
  const Scratch folder;
  const TinyModel model = sample("qwen3");
  model.write(folder.path());
  const TinyResult result = load_tiny(folder.path());
  EXPECT_EQ(result.model.metadata.architecture(), "qwen3");
  EXPECT_EQ(result.model.metadata.text("general.type"), "model");
  EXPECT_EQ(result.model.metadata.find("tokenizer.ggml.tokens")->size(), 32);
  EXPECT_EQ(result.values("output.weight"), model.values("lm_head.weight"));
}

TEST(LoadCheckpoint, FindsTheLanguageModelWhereTransformers4And5PutIt) {
  const size_t expected = sample("llama4").convert().model.tensors.size();
  TinyModel model = sample("llama4").wrapped("Llama4ForConditionalGeneration");
  EXPECT_EQ(TinyModel(model).renamed("model.", "model.language_model.").convert().model.tensors.size(), expected);
  model.renamed("model.", "language_model.model.").renamed("lm_head", "language_model.lm_head");
  EXPECT_EQ(model.convert().model.tensors.size(), expected);
}

TEST(LoadCheckpoint, AcceptsOtherNamesThatTransformersSaves) {
  EXPECT_EQ(sample("mixtral").renamed("block_sparse_moe", "mlp").refusal(), "");
  EXPECT_EQ(sample("qwen3").without("lm_head").renamed("model.", "").refusal(), "");
  EXPECT_EQ(sample("llama").layers({0, 1}, "self_attn.rotary_emb.inv_freq:4").refusal(), "");
}

TEST(Registry, KnowsAFamilyByItsClassOrElseByItsModelType) {
  EXPECT_EQ(family_name_or_error(R"({"architectures": ["Qwen3ForCausalLM"], "model_type": "llama"})"), "Qwen3");
  EXPECT_EQ(family_name_or_error(R"({"architectures": ["FSDPQwen3ForCausalLM"]})"), "Qwen3");
  EXPECT_EQ(family_name_or_error(R"({"model_type": "qwen3"})"), "Qwen3");
}

TEST(Registry, RefusesAnUnknownClassAndPointsToTheList) {
  EXPECT_THAT(
      family_name_or_error(R"({"architectures": ["WombatForCausalLM"], "model_type": "llama"})"),
      testing::AllOf(HasSubstr("config.json: the architecture WombatForCausalLM"), HasSubstr("togguf families")));
  EXPECT_THAT(family_name_or_error(R"({"model_type": "wombat"})"), HasSubstr("\"wombat\" is not supported"));
  EXPECT_THAT(family_name_or_error(R"({"model_type": "mllama"})"), HasSubstr("llama.cpp cannot load it"));
}

TEST(Registry, ListsEachClassAndModelTypeOnce) {
  std::set<std::string_view> classes;
  std::set<std::string_view> types;
  for (const families::FamilyGroup& group : families::family_groups()) {
    for (const families::Family& family : group.families) {
      for (const std::string_view name : family.architectures) EXPECT_TRUE(classes.insert(name).second) << name;
      for (const std::string_view name : family.model_types) EXPECT_TRUE(types.insert(name).second) << name;
    }
  }
}

constexpr std::string_view kTied = R"("tie_word_embeddings": true)";

TEST(TiedHead, IsLeftOutUnlessTheArchitectureNeedsItsOwn) {
  EXPECT_FALSE(sample("llama").config(kTied).without("lm_head").convert().has("output.weight"));
  for (const char* family : {"qwen2_moe", "gpt_oss", "minimax_m2", "olmo3"}) {
    const TinyModel model = sample(family).config(kTied).without("lm_head");
    EXPECT_EQ(model.convert().values("output.weight"), model.values("model.embed_tokens.weight")) << family;
  }
}

TEST(TiedHead, MayBeTheOnlyOneOfTheTwoThatWasSaved) {
  const TinyModel model = sample("llama").config(kTied).without("embed_tokens");
  EXPECT_EQ(model.convert().values("token_embd.weight"), model.values("lm_head.weight"));
}

TEST(TiedHead, IsDroppedAsACopyButKeptWhenItDiffers) {
  const TinyModel model = sample("llama").config(kTied);
  const Scratch folder;
  model.write(folder.path());
  const TinyResult differing = load_tiny(folder.path());
  EXPECT_TRUE(differing.has("output.weight"));
  EXPECT_THAT(differing.notices, testing::Contains(HasSubstr("lm_head.weight differs")));

  std::vector<Weight> weights;
  weights.reserve(model.stored.size());
  for (const auto& [name, tensor] : model.stored) {
    weights.push_back(
        weight(name, tensor.shape, model.values(name == "lm_head.weight" ? "model.embed_tokens.weight" : name)));
  }
  write_safetensors(folder / "model.safetensors", weights);
  EXPECT_FALSE(load_tiny(folder.path()).has("output.weight"));
}

TEST(TiedHead, AHeadOfItsOwnIsRefusedWhereLlamaCppWouldIgnoreIt) {
  for (const char* family : {"gemma", "gemma2", "command_r"}) {
    EXPECT_THAT(sample(family).tensors("lm_head~:32x16").refusal(), HasSubstr("lm_head.weight differs")) << family;
  }
}

}  // namespace
}  // namespace togguf::test
