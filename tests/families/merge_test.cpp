#include <gmock/gmock.h>

#include <filesystem>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "tests/families/adapter_rig.h"
#include "tests/support/tokenizer_files.h"

namespace togguf::test {
namespace {

using testing::HasSubstr;

auto notice_coded(const char* code) { return testing::Contains(testing::Field(&Notice::code, code)); }

Weight counting_weight(const std::string& name, const Shape& shape) {
  std::vector<float> values(element_count(shape));
  std::iota(values.begin(), values.end(), 0.0F);
  return weight("base_model.model." + name, shape, values);
}

TEST(Merge, GivesTheMergedModelInEveryFamily) {
  for (const FamilySample& family : family_samples()) {
    SCOPED_TRACE(family.name);
    AdapterRig rig(family.model);
    for (const auto& [name, tensor] : family.model.stored) {
      const bool in_layer = name.find("layers.") != name.npos || name.starts_with("h.");
      if (in_layer && tensor.shape.size() == 2 && name.ends_with(".weight") && name.find("experts.1.") == name.npos) {
        rig.adapt(name.substr(0, name.rfind('.')), -1.5);
      }
    }
    rig.expect_merge(-0.5);
  }
}

// The experts are stored one by one, and PEFT saw two stacks.
TEST(Merge, SharesAStacksFactorsOutAmongTheExperts) {
  constexpr uint64_t kExperts = TinyModel::kExperts;
  const TinyModel base = sample("mixtral");
  const std::string up = "model.layers.0.block_sparse_moe.experts.3.w3.weight";
  const uint64_t width = base.stored.at(up).shape[0];
  AdapterRig rig(base, R"("target_parameters": ["mlp.experts.gate_up_proj"])");
  rig.extra = {counting_weight("model.layers.0.mlp.experts.lora_A.weight", {kExperts * 2, 16}),
               counting_weight("model.layers.0.mlp.experts.lora_B.weight", {2 * width, 2 * kExperts})};
  std::vector<float> expected = base.values(up);
  for (uint64_t i = 0; i < 2 * expected.size(); ++i) {
    const uint64_t k = i % 2;
    const uint64_t of_output = ((width + i / 2 / 16) * 2 + k) * kExperts + 3;
    expected[i / 2] += static_cast<float>(3 * of_output * ((6 + k) * 16 + i / 2 % 16));
  }
  const View stack = TinyResult{rig.merge().model}.view("blk.0.ffn_up_exps.weight");
  EXPECT_THAT(view_values(stack.select(0, 3)), testing::Pointwise(testing::FloatNear(0.1F), expected));
}

TEST(Merge, TakesTheVocabularysSizeFromASavedEmbedding) {
  AdapterRig rig(sample("llama"), R"("modules_to_save": ["embed_tokens", "lm_head"])");
  rig.extra = {counting_weight("model.embed_tokens.weight", {35, 16})};
  EXPECT_THAT(rig.merge_refusal(), HasSubstr("the embedding 35 tokens, but the head has 32"));
  rig.extra.push_back(counting_weight("lm_head.weight", {35, 16}));
  const families::LoadedSource loaded = rig.merge(2);
  EXPECT_EQ(TinyResult{loaded.model}.key("vocab_size"), "35");
  EXPECT_EQ(TinyResult{loaded.model}.values("output.weight").back(), 35 * 16 - 1);
  EXPECT_THAT(loaded.notices, notice_coded("adapter-partly-scaled"));
}

TEST(Merge, TrainedTokensStayTiedAndMayLengthenTheVocabulary) {
  const TinyModel base = sample("gemma2");
  AdapterRig rig(base, R"("trainable_token_indices": [32, 5])");
  rig.extra = {counting_weight("model.embed_tokens.token_adapter.trainable_tokens_delta", {2, 16})};
  std::vector<float> expected = base.values("model.embed_tokens.weight");
  expected.resize(expected.size() + 16);
  std::iota(expected.end() - 16, expected.end(), 0.0F);
  std::iota(&expected[80], &expected[96], 16.0F);
  const TinyResult merged = {rig.merge().model};
  EXPECT_EQ(merged.values("token_embd.weight"), expected);
  EXPECT_FALSE(merged.has("output.weight"));
  rig.factors().config(R"("trainable_token_indices": [34, 5])");
  EXPECT_THAT(rig.merge_refusal(), HasSubstr("nothing has a row for token 33"));
}

TEST(Merge, ATiedHeadKeepsTheWeightsThatItWasTrainedWith) {
  const TinyModel base = sample("llama").without("lm_head").config(R"("tie_word_embeddings": true)");
  AdapterRig rig(base);
  const families::LoadedSource loaded = rig.adapt("model.embed_tokens").merge();
  EXPECT_EQ(TinyResult{loaded.model}.values("output.weight"), base.values("model.embed_tokens.weight"));
  EXPECT_NE(TinyResult{loaded.model}.values("token_embd.weight"), base.values("model.embed_tokens.weight"));
  EXPECT_THAT(loaded.notices, notice_coded("head-untied"));
  EXPECT_THAT(AdapterRig(sample("gemma2")).adapt("model.embed_tokens").merge_refusal(),
              HasSubstr("llama.cpp uses as this family's head"));
}

TEST(Merge, TheAdaptersTokenizerAndTemplateWin) {
  AdapterRig rig(sample("llama"));
  const Scratch& adapter = rig.adapt(kAdaptedQuery).saved();
  const auto key = [&rig](const char* name) { return *rig.merge().model.metadata.find(name); };
  rig.base_folder().write("chat_template.jinja", "the base's");
  const Value tokens_of_base = key("tokenizer.ggml.tokens");
  write_tokenizer(adapter.path(), 31);
  EXPECT_NE(key("tokenizer.ggml.tokens"), tokens_of_base);
  EXPECT_EQ(key("tokenizer.chat_template"), Value("the base's"));
  adapter.write("tokenizer_config.json", R"({"chat_template": "the adapter's"})");
  EXPECT_EQ(key("tokenizer.chat_template"), Value("the adapter's"));
}

TEST(Merge, RefusesWhatItCannotDoExactly) {
  const std::map<std::string, std::string> settings = {{"peft_type", R"("ADALORA")"},
                                                       {"use_qalora", "true"},
                                                       {"use_bdlora", R"({"nblocks": 2})"},
                                                       {"use_something_newer", "true"},
                                                       {"kasa_config", "{}"},
                                                       {"layer_replication", "[[0,1]]"},
                                                       {"init_lora_weights", R"("OLoRA")"},
                                                       {"alora_invocation_tokens", "[3]"},
                                                       {"use_dora", "true"}};
  for (const auto& [key, value] : settings) {
    const std::string setting = fmt::format(R"("{}": {})", key, value);
    EXPECT_THAT(AdapterRig(sample("llama"), setting).adapt(kAdaptedQuery).merge_refusal(), HasSubstr(key + " is"));
  }
}

TEST(Merge, RefusesEveryTensorThatFindsNoPlace) {
  const auto factors = [](const std::string& module, const Shape& down, const Shape& up) {
    return TensorList{{module + ".lora_A.weight", down}, {module + ".lora_B.weight", up}};
  };
  const std::string module = "model.layers.0.mlp.up_proj";
  const std::pair<TensorList, const char*> cases[] = {
      {{{"score.weight", {2, 16}}}, "adapts score.weight, but the base model has no such weight"},
      {{{"model.norm.weight", {17}}}, "the base model's has shape [16]"},
      {factors("model.layers.7.mlp.up_proj", {2, 16}, {24, 2}), "no such weight"},
      {factors(module, {2, 24}, {16, 2}), "but the base model has 16 inputs and 24 outputs"},
      {factors(module, {3, 16}, {24, 3}), "a matrix of rank 2"},
      {factors(module, {0}, {0}), "were they gathered"},
      {factors(module, {32}, {48}), "rank 2"},
      {factors("model.norm", {2, 1}, {16, 2}), "takes it for a matrix"},
      {factors(module, {2, 16}, {24, 2}) + TensorList{{module + ".lora_B.bias", {24}}}, "up_proj.bias to add it to"},
      {factors(module, {2, 16}, {24, 2}) + TensorList{{module + ".lora_A.other.weight", {2, 16}}}, "twice"},
      {factors(module, {2, 16}, {24, 2}) + factors("language_model." + module, {2, 16}, {24, 2}), "twice"},
  };
  for (const auto& [tensors, expected] : cases) {
    AdapterRig rig(sample("llama"));
    rig.adapt(kAdaptedQuery).factors().tensors(tensors, "base_model.model.");
    EXPECT_THAT(rig.merge_refusal(), HasSubstr(expected));
  }
}

TEST(Merge, LeavesOutAModuleThatTheBaseLacksIfItsUpdateIsZero) {
  AdapterRig rig(sample("llama"));
  rig.extra = {weight("visual.q_proj.lora_A.weight", {2, 4}, std::vector<float>(8, 1)),
               weight("visual.q_proj.lora_B.weight", {4, 2}, std::vector<float>(8))};
  EXPECT_THAT(rig.merge_refusal(), HasSubstr("no such weight"));
  EXPECT_THAT(rig.adapt(kAdaptedQuery).merge().notices, notice_coded("adapter-modules-left-out"));
}

TEST(Merge, AModelSavedWithItsFactorsIsRefusedAsUnmerged) {
  const Scratch folder;
  sample("llama").tensors({{kAdaptedQuery + ".lora_A.default.weight", {2, 16}}}).write(folder.path());
  EXPECT_THAT(error_of([&] { families::load_checkpoint(folder.path(), {}); }), HasSubstr("[unmerged-adapter]"));
}

}  // namespace
}  // namespace togguf::test
