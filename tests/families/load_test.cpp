#include "families/load.h"

#include <fcntl.h>
#include <gmock/gmock.h>

#include "families/blocks/tied_head.h"
#include "families/registry.h"
#include "tensor/source_tensor.h"
#include "tests/families/samples/samples.h"
#include "tests/support/scratch.h"
#include "tests/support/weights.h"

namespace togguf::test {
namespace {

using testing::HasSubstr;

TinyResult load_tiny(const Path& folder) {
  families::LoadedSource loaded = families::load_checkpoint(folder, {});
  return {std::move(loaded.model), std::move(loaded.notices)};
}

// Writes the model with other weights in one tensor.
void write_with(const TinyModel& model, const Path& folder, const std::string& changed,
                const std::vector<float>& values) {
  model.write(folder);
  std::vector<Weight> weights;
  weights.reserve(model.stored.size());
  for (const auto& [name, tensor] : model.stored) {
    weights.push_back(weight(name, tensor.shape, name == changed ? values : model.values(name)));
  }
  write_safetensors(folder / "model.safetensors", weights);
}

std::string family_name_or_error(std::string_view config) {
  std::string name;
  const std::string error = error_of([&] { name = families::find_family(Json::parse(config, "config.json")).name; });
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
  EXPECT_EQ(sample("llama").layers({0, 1}, {{"self_attn.rotary_emb.inv_freq", {4}}}).refusal(), "");
  EXPECT_EQ(sample("llama4")
                .renamed("experts.gate_up_proj", "experts.gate_up_proj.weight")
                .renamed("experts.down_proj", "experts.down_proj.weight")
                .refusal(),
            "");
}

TEST(LoadCheckpoint, CommandRMayStoreBiasesOnlyIfTheyAreZero) {
  const TinyModel model = sample("command_r7b").tensors({{"model.norm.bias", {16}}});
  const Scratch folder;
  model.write(folder.path());
  EXPECT_THAT(error_of([&] { load_tiny(folder.path()); }), HasSubstr("model.norm.bias is not zero"));
  write_with(model, folder.path(), "model.norm.bias", std::vector<float>(16));
  EXPECT_FALSE(load_tiny(folder.path()).has("output_norm.bias"));
}

TEST(LoadCheckpoint, AnAdapterBesideAWholeModelIsNotPassedOverInSilence) {
  const Scratch folder;
  sample("llama").write(folder.path());
  folder.write("adapter_config.json", "{}");
  EXPECT_THAT(test::texts_of(load_tiny(folder.path()).notices),
              testing::Contains(HasSubstr("adapter, which was not applied")));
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
  EXPECT_THAT(family_name_or_error(R"({"architectures": ["PhiMoEForCausalLM"], "model_type": "phimoe"})"),
              HasSubstr("llama.cpp has RMS norms"));
  EXPECT_THAT(family_name_or_error(R"({"model_type": "bitnet"})"), HasSubstr("llama.cpp applies SiLU"));
}

TEST(Registry, GivesEachClassAndModelTypeOneGeneralFamily) {
  std::set<std::string_view> classes;
  std::set<std::string_view> types;
  for (const families::Family& family : families::all_families()) {
    EXPECT_THAT(family.uncompared, testing::IsSubsetOf(family.classes));
    if (family.only_if != nullptr) continue;
    for (const std::string_view name : family.classes) EXPECT_TRUE(classes.insert(name).second) << name;
    for (const std::string_view name : family.model_types) EXPECT_TRUE(types.insert(name).second) << name;
  }
}

TEST(Registry, HasOneRecordForEachArchitectureOfEachFamily) {
  const auto& records = families::all_architectures();
  const auto twice = std::ranges::adjacent_find(records, {}, &families::Architecture::name);
  EXPECT_TRUE(twice == records.end()) << twice->name;
  ASSERT_FALSE(families::all_families().empty());
  for (const families::Family& family : families::all_families()) {
    EXPECT_FALSE(family.architectures.empty()) << family.name;
    for (const std::string_view name : family.architectures) EXPECT_EQ(families::architecture_named(name).name, name);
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
  EXPECT_THAT(test::texts_of(differing.notices), testing::Contains(HasSubstr("lm_head.weight differs")));

  write_with(model, folder.path(), "lm_head.weight", model.values("model.embed_tokens.weight"));
  const TinyResult copied = load_tiny(folder.path());
  EXPECT_FALSE(copied.has("output.weight"));
  EXPECT_THAT(test::texts_of(copied.notices), testing::Not(testing::Contains(HasSubstr("lm_head"))));
}

// A head and an embedding of zeros in one sparse file, but for one byte of the head.
struct LargeVocabulary {
  LargeVocabulary(uint64_t bytes, uint64_t trained_byte) {
    const Scratch folder;
    const io::File file(folder / "weights", O_RDWR | O_CREAT);
    file.resize(2 * bytes);
    file.write_at(bytes + trained_byte, "x");
    const Shape shape = {bytes / 2048, 1024};
    const auto view_at = [&](uint64_t offset) {
      const SourceTensor tensor = {"", {io::SourceFile::describe(file), offset, bytes}, PlainEncoding{io::Dtype::BF16}};
      return View::of(std::make_shared<const SourceTensor>(tensor), shape);
    };
    const families::Checkpoint source(folder.path(), {}, {{"in.weight", view_at(0)}, {"out.weight", view_at(bytes)}},
                                      notices);
    keeps_head = families::take_vocabulary(source.under("in"), source.under("out"), shape, true).head.has_value();
    exact_copy = families::is_exact_copy(view_at(bytes), view_at(0));
  }

  Notices notices;
  bool keeps_head;
  bool exact_copy;
};

TEST(TiedHead, OneTrainedRowKeepsAHeadOrElseANoticeSaysThatItWasSampled) {
  constexpr uint64_t kMebibyte = 1 << 20;
  EXPECT_TRUE(LargeVocabulary(32 * kMebibyte, 16 * kMebibyte + 9000).keeps_head);
  EXPECT_TRUE(LargeVocabulary(40 * kMebibyte, 9000).keeps_head);
  EXPECT_TRUE(LargeVocabulary(40 * kMebibyte, 40 * kMebibyte - 9000).keeps_head);

  const LargeVocabulary missed(40 * kMebibyte, 20 * kMebibyte + 9000);
  EXPECT_FALSE(missed.keeps_head);
  EXPECT_THAT(test::texts_of(missed.notices), testing::ElementsAre(HasSubstr("set tie_word_embeddings to false")));
  EXPECT_FALSE(missed.exact_copy);
}

TEST(TiedHead, AnUntiedCopyIsAcceptedWhereLlamaCppAlwaysTies) {
  const TinyModel model =
      sample("gemma2").config(R"("tie_word_embeddings": false)").tensors({{"lm_head.weight", {32, 16}}});
  const Scratch folder;
  write_with(model, folder.path(), "lm_head.weight", model.values("model.embed_tokens.weight"));
  EXPECT_FALSE(load_tiny(folder.path()).has("output.weight"));
}

TEST(TiedHead, AHeadOfItsOwnIsRefusedWhereLlamaCppWouldIgnoreIt) {
  for (const char* family : {"gemma", "gemma2", "command_r"}) {
    EXPECT_THAT(sample(family).tensors({{"lm_head.weight", {32, 16}}}).refusal(), HasSubstr("lm_head.weight differs"))
        << family;
  }
}

}  // namespace
}  // namespace togguf::test
