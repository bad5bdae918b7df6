#include "families/card/model_card.h"

#include <gmock/gmock.h>

#include "base/text.h"
#include "families/card/model_name.h"
#include "tests/support/scratch.h"

namespace togguf::families {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Metadata general_metadata_of(const Path& folder, Notices& notices) {
  Model model;
  model.add("token_embd.weight", View::filled({100, 10}, 0));
  model.add("blk.0.ffn_up_exps.weight", View::filled({4, 20, 10}, 0));
  add_general_metadata(folder, model, notices);
  return model.metadata;
}

TEST(ModelName, AnIdFallsIntoItsParts) {
  const std::vector<std::tuple<std::string, double, std::string>> cases = {
      {"acme/tiny-llama-1.1b-chat-v0.3", 1.1e9, "Acme|Tiny Llama 1.1b Chat v0.3|tiny-llama|1.1B|chat|v0.3"},
      {"Qwen3-30B-A3B-Instruct-2507", 30e9, "|Qwen3 30B A3B Instruct 2507|Qwen3|30B-A3B|Instruct|2507"},
      {"Llama-3-8B-Instruct-1M", 8e9, "|Llama 3 8B Instruct 1M|Llama-3|8B|Instruct-1M|"},
      {"Mixtral-8x7B", 47e9, "|Mixtral 8x7B|Mixtral|8x7B||"},
      {"bloom-1b7", 0, "|Bloom 1b7|bloom|1.7B||"},
      {"gpt2", 1e8, "|Gpt2||||"},
      {"", 0, "|||||"},
  };
  for (const auto& [id, parameters, expected] : cases) {
    const ModelName parts = parse_model_name(id, static_cast<uint64_t>(parameters));
    EXPECT_EQ(
        join({parts.organization, parts.name, parts.basename, parts.size_label, parts.finetune, parts.version}, "|"),
        expected);
  }
  EXPECT_EQ(parameter_label(134'515'008), "135M");
  EXPECT_EQ(parameter_label(999'900'000), "1.0B");
}

TEST(ModelCard, FieldsBecomeKeysWhateverTheLineEnds) {
  const test::Scratch scratch;
  scratch.write(
      "m/README.md",
      "\xEF\xBB\xBF---\r\nmodel_name: Own Name\r\nlicense: [mit, other]\r\nlanguage:\r\n\t- no\r\n"
      "tags: [a]\r\npipeline_tag: b\r\nbase_model: acme/big-7B-v2\r\ndatasets:\r\n- acme/text\r\n- /home/me/data\r\n"
      "widget: {x: 1}\r\n---\r\nCaf\xE9");
  scratch.write("m/generation_config.json", R"({"temperature": 1, "top_k": 20.0, "top_p": null})");
  Notices notices;
  const Metadata keys = general_metadata_of(scratch / "m", notices);
  const std::vector<std::pair<std::string, Value>> expected = {
      {"name", "Own Name"},
      {"license", "mit,other"},
      {"base_model.count", uint32_t{1}},
      {"base_model.0.name", "Big 7B v2"},
      {"base_model.0.version", "v2"},
      {"base_model.0.organization", "Acme"},
      {"base_model.0.repo_url", "https://huggingface.co/acme/big-7B-v2"},
      {"dataset.count", uint32_t{2}},
      {"dataset.0.name", "Text"},
      {"dataset.0.organization", "Acme"},
      {"dataset.0.repo_url", "https://huggingface.co/datasets/acme/text"},
      {"dataset.1.name", "Data"},
      {"tags", std::vector<std::string>{"a", "b"}},
      {"languages", std::vector<std::string>{"no"}},
      {"size_label", "4x1.2K"},
      {"sampling.temp", 1.0F},
      {"sampling.top_k", int32_t{20}},
  };
  EXPECT_EQ(keys.entries().size(), expected.size());
  for (const auto& [key, value] : expected)
    EXPECT_TRUE(keys.has("general." + key) && *keys.find("general." + key) == value) << key;
  EXPECT_THAT(test::texts_of(notices), ElementsAre());
}

TEST(ModelCard, TheNameComesFromTheRepositoryThenTheConfigThenTheFolder) {
  const std::vector<std::tuple<std::string, std::string, std::string>> cases = {
      {"models--acme--tuned/snapshots/c0ffee", "acme/base", "Tuned"},
      {"folder", "acme/base", "Base"},
      {"my-folder/", "./out", "My Folder"},
      {"folder/.", "/home/me/model", "Folder"},
  };
  const test::Scratch scratch;
  for (const auto& [folder, stated, expected] : cases) {
    scratch.write(folder + "/config.json", R"({"_name_or_path": ")" + stated + "\"}");
    Notices notices;
    EXPECT_EQ(general_metadata_of(scratch / folder, notices).text("general.name"), expected);
  }
}

TEST(ModelCard, ABrokenCardIsANoticeAndAddsNothing) {
  const std::string aliases = "x: &x " + std::string(40'000, 'x') + "\ntags: [*x, *x, *x]\n---\n";
  const test::Scratch scratch;
  for (const std::string& rest :
       {std::string("tags: [unclosed\n---\n"), std::string("never closed: 1\n"), aliases,
        std::string("author: Caf\xE9\n---\n"), "tags: " + std::string(5000, '[') + "\n---\n"}) {
    scratch.write("m/README.md", "---\nname: Card\n" + rest);
    Notices notices;
    EXPECT_EQ(general_metadata_of(scratch / "m", notices).text("general.name"), "M");
    EXPECT_THAT(test::texts_of(notices), ElementsAre(HasSubstr("README.md")));
  }
}

}  // namespace
}  // namespace togguf::families
