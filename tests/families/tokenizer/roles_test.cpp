#include "tests/families/tokenizer/tokenizer_folder.h"
#include "tests/support/scratch.h"

namespace togguf::test {
namespace {

// "SA" puts <s> before the text, and "AX" puts <x> after it.
std::string framed_rules(std::string_view form) {
  std::vector<std::string> items;
  for (const char letter : form) {
    items.push_back(letter == 'A' ? R"({"Sequence":{"id":"A"}})"
                                  : fmt::format(R"({{"SpecialToken":{{"id":"<{}>"}}}})", lower_case({&letter, 1})));
  }
  return fmt::format(
      R"("pre_tokenizer":{{"type":"ByteLevel"}},"post_processor":{{"type":"TemplateProcessing","single":[{}]}})",
      join(items));
}

TEST(Roles, AddBosIsAlwaysWrittenAndIsWhatHuggingFaceDoes) {
  const struct {
    std::string form, settings;
    bool expected;
  } cases[] = {
      {"A", R"({"bos_token":"<s>"})", false},
      {"SA", R"({"bos_token":"<s>"})", true},
      {"SA", R"({"bos_token":"<x>"})", true},
      {"SA", R"({"bos_token":"<s>","add_bos_token":false,"tokenizer_class":"PreTrainedTokenizerFast"})", true},
      {"SA", R"({"bos_token":"<s>","add_bos_token":false,"tokenizer_class":"LlamaTokenizer"})", false},
      {"A", R"({"bos_token":"<s>","add_bos_token":true,"tokenizer_class":"LlamaTokenizerFast"})", true},
  };
  for (const auto& each : cases) {
    TokenizerFolder folder;
    folder.write_byte_level(framed_rules(each.form));
    folder.write("tokenizer_config.json", each.settings);
    folder.convert();
    EXPECT_EQ(folder.number("add_bos_token"), each.expected) << each.form << each.settings;
    EXPECT_EQ(folder.number("bos_token_id"), 3) << each.form << each.settings;
  }
}

TEST(Roles, AModelThatGeneratesGetsNoEndTokenAfterItsPromptsButStopsAtIt) {
  for (const bool by_flag : {false, true}) {
    TokenizerFolder folder;
    folder.write_byte_level(framed_rules(by_flag ? "A" : "AX"));
    folder.write("tokenizer_config.json",
                 by_flag ? R"({"eos_token":"<e>", "add_eos_token":true, "tokenizer_class":"LlamaTokenizer"})"
                         : R"({"eos_token":"<e>"})");
    folder.convert();
    EXPECT_EQ(folder.number("add_eos_token"), 0);
    EXPECT_EQ(folder.number("eos_token_id"), 4);
    EXPECT_EQ(folder.number("eot_token_id"), by_flag ? -1 : 5);
    EXPECT_THAT(folder.notices, testing::Contains(testing::Field(&Notice::code, "end-token-not-added")));
  }
}

TEST(Roles, InAnEmbeddingModelTheTokenThatEndsEveryTextIsTheEosAndTheDeclaredOneStillStops) {
  TokenizerFolder folder;
  folder.architecture = "gemma-embedding";
  folder.write_byte_level(framed_rules("AX"));
  folder.write("tokenizer_config.json", R"({"eos_token":"<e>"})");
  folder.convert();
  EXPECT_EQ(folder.number("add_eos_token"), 1);
  EXPECT_EQ(folder.number("eos_token_id"), 5);
  EXPECT_EQ(folder.number("eot_token_id"), 4);
}

TEST(Roles, EveryStopTokenReachesTheRuntimesOrIsReported) {
  TokenizerFolder folder;
  folder.write_byte_level();
  folder.write("tokenizer_config.json", R"({"eos_token":{"content":"<e>"}})");
  folder.write("generation_config.json", R"({"eos_token_id":[5,4,6,1000]})");
  folder.config = R"({"pad_token_id":-1,"text_config":{"eos_token_id":[2,7]}})";
  folder.convert();
  EXPECT_THAT(folder.numbers("eos_token_ids"), ElementsAre(4, 5, 6, 7));
  EXPECT_EQ(folder.number("eot_token_id"), 5);
  EXPECT_EQ(folder.number("eom_token_id"), 6);
  EXPECT_EQ(folder.number("padding_token_id"), -1);
  EXPECT_THAT(test::texts_of(folder.notices), ElementsAre(HasSubstr("no room for the stop token <z>")));
}

TEST(Roles, AKeyThatTheFamilySetStays) {
  TokenizerFolder folder;
  folder.write_byte_level();
  folder.keys.set("tokenizer.ggml.add_bos_token", true);
  families::add_tokenizer({folder.path(), {}, {}, {}}, folder.keys, folder.notices);
  EXPECT_EQ(folder.number("add_bos_token"), 1);
}

TEST(ChatTemplates, EachLayoutOutranksThoseThatHuggingFaceReadsLater) {
  const std::pair<const char*, const char*> layouts[] = {
      {"processor_config.json", R"({"chat_template":"0\n"})"},
      {"chat_template.json", R"({"chat_template":"1\n"})"},
      {"tokenizer_config.json", R"({"chat_template":"2\n"})"},
      {"tokenizer_config.json", R"({"chat_template":{"default":"3\n"}})"},
      {"tokenizer_config.json", R"({"chat_template":[{"name":"default","template":"4\n"}]})"},
      {"chat_template.jinja", "5\r\n"},
  };
  TokenizerFolder folder;
  folder.write_byte_level();
  int rank = 0;
  for (const auto& [file, text] : layouts) {
    folder.write(file, text);
    folder.convert();
    EXPECT_EQ(folder.keys.text("tokenizer.chat_template"), fmt::format("{}\n", rank++));
  }
  folder.write("additional_chat_templates/tool-use.jinja", "tools");
  folder.convert();
  EXPECT_EQ(folder.keys.text("tokenizer.chat_template.tool_use"), "tools");
  EXPECT_EQ(folder.keys.text("tokenizer.chat_templates"), "tool_use");
}

TEST(Roles, TheEosOfAnOldSpecialTokensMapStopsToo) {
  TokenizerFolder folder;
  folder.write_byte_level();
  folder.write("tokenizer_config.json", R"({"eos_token":"<e>"})");
  folder.write("special_tokens_map.json", R"({"eos_token":"<x>"})");
  folder.convert();
  EXPECT_THAT(folder.numbers("eos_token_ids"), ElementsAre(4, 5));
}

TEST(SideFiles, AFailedDownloadNeverPassesForOne) {
  const std::pair<std::string, std::string> downloads[] = {
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {"\n<!DOCTYPE html>", "web page"},
      {"Entry not found", "server's error"},
      {R"({"error":"Invalid username or password."})", "server's error"},
      {std::string(100, '\0'), "zeros"},
      {"{{ a }}" + std::string(100, '\0'), "is not "},
  };
  for (const char* file : {"chat_template.jinja", "additional_chat_templates/a.jinja", "tokenizer_config.json",
                           "generation_config.json", "tokenizer.json"}) {
    TokenizerFolder folder;
    folder.write_byte_level();
    for (const auto& [bytes, cause] : downloads) {
      folder.write(file, bytes);
      EXPECT_THAT(folder.refusal(), AllOf(HasSubstr(file), HasSubstr(cause)));
    }
  }
}

TEST(ChatTemplates, AnEmptyFileGivesANotice) {
  TokenizerFolder folder;
  folder.write_byte_level();
  folder.write("chat_template.jinja", "");
  folder.convert();
  EXPECT_THAT(test::texts_of(folder.notices), testing::Contains(HasSubstr("chat_template.jinja is empty")));
}

}  // namespace
}  // namespace togguf::test
