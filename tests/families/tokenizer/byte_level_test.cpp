#include <openssl/evp.h>

#include <random>

#include "families/tokenizer/tiktoken.h"
#include "tests/families/tokenizer/tokenizer_folder.h"
#include "tests/support/scratch.h"
#include "tests/support/tokenizer_files.h"

namespace togguf::test {
namespace {

std::string split_rules(std::string_view regex, std::string_view behavior = R"("Isolated")") {
  return fmt::format(R"("pre_tokenizer":{{"type":"Sequence","pretokenizers":[)"
                     R"({{"type":"Split","pattern":{{"Regex":"{}"}},"behavior":{}}},)"
                     R"({{"type":"ByteLevel","use_regex":false}}]}})",
                     replace_all(regex, "\\", "\\\\"), behavior);
}

constexpr std::string_view kLlama3Split =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

TEST(PreTokenizer, FollowsFromTheRulesAndThenTheFamily) {
  const std::string digits = R"("pre_tokenizer":{"type":"Sequence","pretokenizers":[
      {"type":"Digits","individual_digits":true},{"type":"ByteLevel"}]})";
  const std::string o200k =
      fmt::format("{0}{1}*{2}+{3}|{0}{1}+{2}*{3}|{4}", R"([^\r\n\p{L}\p{N}]?)", R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])",
                  R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])", "(?i:'s|'t|'re|'ve|'m|'ll|'d)?",
                  R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)");
  const std::string one_digit = replace_all(kLlama3Split, "{1,3}", "");
  const struct {
    std::string architecture, rules;
    bool ignores_merges;
    std::string expected;
  } cases[] = {
      {"llama", split_rules(kLlama3Split), false, "llama-bpe"},
      {"qwen2", split_rules(kLlama3Split), true, "llama-bpe"},
      {"olmo2", split_rules(kLlama3Split, R"("Removed","invert":true)"), false, "dbrx"},
      {"glm4moe", split_rules(kLlama3Split), true, "glm4"},
      {"lfm2moe", split_rules(kLlama3Split), false, "lfm2"},
      {"llama", R"("normalizer":{"type":"NFC"},)" + split_rules(one_digit), false, "qwen2"},
      {"llama", split_rules(replace_all(one_digit, "(?i:'s|'t|'re|'ve|'m|'ll|'d)", "'(?i:[sdmt]|ll|ve|re)")), false,
       "qwen2"},
      {"llama", digits, false, "smollm"},
      {"command-r", digits, false, "command-r"},
      {"cohere2",
       replace_all(
           split_rules(o200k), R"("pretokenizers":[)",
           R"x("pretokenizers":[{"type":"Split","pattern":{"Regex":"\\d{1,3}(?=(?:\\d{3})*\\b)"},"behavior":"Isolated"},)x"),
       false, "tiny_aya"},
  };
  for (const auto& each : cases) {
    TokenizerFolder folder;
    folder.architecture = each.architecture;
    folder.write_byte_level(each.rules, fmt::format(R"("merges":["a b"],"ignore_merges":{})", each.ignores_merges));
    folder.convert();
    EXPECT_THAT(folder.texts("pre"), ElementsAre(each.expected)) << each.rules;
  }
}

TEST(PreTokenizer, UnknownRulesAreRefusedUntilANameIsGiven) {
  for (const std::string& rules :
       {split_rules(replace_all(kLlama3Split, "{1,3}", "{1,4}")), split_rules(kLlama3Split, R"("Removed")"),
        R"("normalizer":{"type":"Lowercase"},)" + split_rules(kLlama3Split), std::string(R"("pre_tokenizer":null)"),
        std::string(R"("pre_tokenizer":{"type":"ByteLevel","add_prefix_space":true})")}) {
    TokenizerFolder folder;
    folder.write_byte_level(rules);
    EXPECT_THAT(folder.refusal(), AllOf(HasSubstr("tokenizer.json"), HasSubstr("[unknown-pre-tokenizer]"))) << rules;
    folder.pre_tokenizer = "falcon";
    folder.convert();
    EXPECT_THAT(folder.texts("pre"), ElementsAre("falcon"));
  }
}

TEST(PreTokenizer, ANameThatLlamaCppLacksIsRefused) {
  TokenizerFolder folder;
  folder.write_byte_level();
  for (const char* name : {"qwen", "qwen2 qwen35", ""}) {
    folder.pre_tokenizer = name;
    EXPECT_THAT(folder.refusal(), HasSubstr("llama.cpp has no pre-tokenizer"));
  }
}

TEST(ByteLevel, EveryLayoutGivesTheSameVocabulary) {
  TokenizerFolder folder;
  const auto expect_vocabulary = [&] {
    folder.convert();
    EXPECT_THAT(folder.texts("tokens"), ElementsAre("a", "b", "ab", "<s>", "<e>", "<x>", "<y>", "<z>"));
    EXPECT_THAT(folder.numbers("token_type"), ElementsAre(1, 1, 1, 3, 3, 3, 3, 3));
    EXPECT_THAT(folder.texts("merges"), ElementsAre("a b"));
    EXPECT_THAT(folder.texts("pre"), ElementsAre("gpt-2"));
  };
  folder.write_byte_level();
  expect_vocabulary();
  folder.write_byte_level(R"("pre_tokenizer":{"type":"ByteLevel"})", R"("merges":["#version: 0.2","a b"])");
  expect_vocabulary();
  std::filesystem::remove(folder / "tokenizer.json");
  folder.write("vocab.json", R"({"a":0,"b":1,"ab":2,"<s>":3})");
  folder.write("merges.txt", "\xEF\xBB\xBF#version: 0.2\r\na b \r\n  \r\n");
  folder.write("added_tokens.json", R"({"<e>":4,"<x>":5,"<y>":6})");
  folder.write("special_tokens_map.json",
               R"({"eos_token":{"content":"<e>"},"additional_special_tokens":["<x>","<y>"]})");
  folder.write("tokenizer_config.json", R"({"tokenizer_class":"GPT2Tokenizer","bos_token":"<s>",
      "added_tokens_decoder":{"7":{"content":"<z>","special":true}}})");
  expect_vocabulary();
}

TEST(ByteLevel, GapsAndShadowedTokensBecomeUnusedPadding) {
  TokenizerFolder folder;
  folder.write("tokenizer_config.json", R"({"tokenizer_class":"GPT2Tokenizer"})");
  folder.write("vocab.json", R"({"a":0,"b":1,"ab":2,"<s>":3,"<e>":4,"<x>":5,"<y>":6,"<z>":7})");
  folder.write("merges.txt", "a b");
  folder.write("added_tokens.json", R"({"ab":8,"<|marker|>":10,"[PAD9]":11})");
  folder.rows = 13;
  folder.convert();
  EXPECT_THAT(folder.texts("tokens"), ElementsAre("a", "b", "[PAD2]", "<s>", "<e>", "<x>", "<y>", "<z>", "ab",
                                                  "[PAD9]_", "<|marker|>", "[PAD9]", "[PAD12]"));
  EXPECT_THAT(folder.numbers("token_type"), ElementsAre(1, 1, 5, 1, 1, 1, 1, 1, 4, 5, 3, 4, 5));
}

TEST(ByteLevel, StaleSideFilesNeitherReplaceNorMoveTheTokensOfTokenizerJson) {
  TokenizerFolder folder;
  folder.write_byte_level();
  folder.write("added_tokens.json", R"({"<pad>":1,"<e>":8,"ab":9,"<new>":11})");
  folder.write("tokenizer_config.json",
               R"({"added_tokens_decoder":{"5":{"content":"<renamed>"},"10":{"content":"<new>"}}})");
  folder.rows = 12;
  folder.convert();
  EXPECT_THAT(folder.texts("tokens"),
              ElementsAre("a", "b", "ab", "<s>", "<e>", "<x>", "<y>", "<z>", "[PAD8]", "[PAD9]", "<new>", "[PAD11]"));
  EXPECT_THAT(folder.numbers("token_type"), ElementsAre(1, 1, 4, 3, 3, 3, 3, 3, 5, 5, 4, 5));
}

TEST(ByteLevel, ATokenThatOnlyHasARoleIsSpecialToo) {
  TokenizerFolder folder;
  folder.write_byte_level();
  for (const char* settings : {R"({"eos_token":"ab"})", R"({"extra_special_tokens":{"image_token":"ab"}})"}) {
    folder.write("tokenizer_config.json", settings);
    folder.convert();
    EXPECT_THAT(folder.numbers("token_type"), ElementsAre(1, 1, 3, 3, 3, 3, 3, 3)) << settings;
  }
}

TEST(ByteLevel, MergesThatWereCutShortAreRefused) {
  TokenizerFolder folder;
  folder.config = R"({"model_type":"gpt2"})";
  folder.write("vocab.json", R"({"a":0,"b":1,"ab":2,"bab":3,"<|endoftext|>":4})");
  const std::string whole = "#version: 0.2\na b\nb ab";
  for (size_t size = 0; size < whole.size(); ++size) {
    folder.write("merges.txt", whole.substr(0, size));
    EXPECT_THAT(folder.refusal(), HasSubstr("merges.txt: ")) << size;
  }
  folder.write("merges.txt", whole);
  EXPECT_EQ(folder.refusal(), "");
}

TEST(ByteLevel, FarFewerTokensThanRowsGiveANotice) {
  TokenizerFolder folder;
  folder.write_byte_level();
  for (const uint32_t rows : {128, 256}) {
    folder.rows = rows;
    folder.convert();
    EXPECT_THAT(test::texts_of(folder.notices),
                testing::Contains(HasSubstr("has only 8 tokens")).Times(rows == 256 ? 1 : 0));
  }
}

TEST(ByteLevel, OnlyAddedTokensMayLiePastTheEmbedding) {
  TokenizerFolder folder;
  folder.write_byte_level();
  folder.rows = 7;
  folder.convert();
  EXPECT_EQ(folder.texts("tokens").size(), 7);
  EXPECT_THAT(test::texts_of(folder.notices), testing::Contains(HasSubstr("left out: <z>")));
  folder.rows = 2;
  EXPECT_THAT(folder.refusal(), HasSubstr("has only 2 rows"));
}

TEST(ByteLevel, BrokenFilesAreRefusedByNameAndCause) {
  const std::pair<std::string, std::string> cases[] = {
      {R"({"model":{"vocab":{"a":0)", "not valid JSON"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
      {std::string(100'000, '['), "nests deeper"},
      {"[]", "no model.vocab"},
      {R"({"model":{"vocab":{"a":4000000000}}})", "past the limit"},
      {R"({"model":{"vocab":{")" + std::string(5000, 'a') + R"(":0}}})", "past the limit"},
      {R"({"model":{"vocab":{"a":-1}}})", "model.vocab has a malformed entry"},
      {R"({"model":{"vocab":{"a":0,"b":0}}})", "to two tokens"},
      {R"({"model":{"vocab":{"a":0},"merges":[["a"]]}})", "model.merges has a malformed entry"},
      {R"({"model":{"vocab":{"a":0},"merges":["a"]}})", "does not join two tokens"},
      {R"({"model":{"vocab":{"a":0},"merges":["a a"]}})", "makes no token"},
      {R"({"model":{"vocab":{"a":0,"aa":1},"merges":[]}})", "lacks the merges of 1 tokens"},
      {R"({"model":{"vocab":{"a":0},"type":"WordLevel"}})", "llama.cpp cannot run"},
  };
  TokenizerFolder folder;
  EXPECT_THAT(folder.refusal(), HasSubstr("tokenizer.json: is missing"));
  for (const auto& [text, cause] : cases) {
    folder.write("tokenizer.json", text);
    EXPECT_THAT(folder.refusal(), AllOf(HasSubstr("tokenizer.json: "), HasSubstr(cause)));
  }
}

TEST(ByteLevel, SpellsEveryByteAsGpt2Does) {
  TokenizerFolder folder;
  write_tokenizer(folder.path(), 257);
  folder.convert();
  std::vector<std::string> spelled = {"<|endoftext|>"};
  for (int byte = 0; byte < 256; ++byte) spelled.push_back(families::byte_level_text(std::string(1, char(byte))));
  EXPECT_THAT(folder.texts("tokens"), testing::UnorderedElementsAreArray(spelled));
  EXPECT_EQ(families::byte_level_text(" \n\x7f\xad\xe9"), "ĠĊġŃé");
}

TEST(Tiktoken, GivesMergesAndKimisSpecialTokens) {
  TokenizerFolder folder;
  folder.architecture = "deepseek2";
  folder.config = R"({"eos_token_id":8})";
  folder.rows = 9;
  // "a", "b", " ", "ab", " a", " ab": the last is " " + "ab", because "ab" outranks " a".
  folder.write("tiktoken.model", "YQ== 0\r\nYg== 1\r\nIA== 2\r\nYWI= 3\r\nIGE= 4\r\nIGFi 5\r\n");
  folder.write("tokenizer_config.json", R"({"eos_token":"[EOS]","added_tokens_decoder":{
      "6":{"content":"[EOS]","special":true},"8":{"content":"<|im_end|>","special":true}}})");
  folder.convert();
  EXPECT_THAT(folder.texts("tokens"),
              ElementsAre("a", "b", "Ġ", "ab", "Ġa", "Ġab", "[EOS]", "<|reserved_token_7|>", "<|im_end|>"));
  EXPECT_THAT(folder.texts("merges"), ElementsAre("a b", "Ġ a", "Ġ ab"));
  EXPECT_THAT(folder.texts("pre"), ElementsAre("kimi-k2"));
  EXPECT_THAT(folder.numbers("eos_token_ids"), ElementsAre(8, 6));
  folder.architecture = "llama";
  EXPECT_THAT(folder.refusal(), HasSubstr("[unknown-pre-tokenizer]"));
  folder.rows = 6 + 256;
  folder.write("tiktoken.model", "YQ== 0\nYg== 1\nIA== 2\nYWI= 3\nIGE= 4\n");
  EXPECT_THAT(folder.refusal(), HasSubstr("has 5 ranks, but the special tokens that follow them start at 6"));
}

TEST(Tiktoken, MalformedLinesAreRefused) {
  for (const char* text : {"", "YQ==", "YQ== ", " 0", "YQ= 0", "Y!== 0", "YQ== 0x", "YQ== -1", "YQ== 0\nYg== 0",
                           "YQ== 0\nYQ== 1", "YQ== 99999999999"}) {
    EXPECT_THAT(error_of([&] { families::parse_tiktoken(text, "t"); }), testing::StartsWith("t: ")) << text;
  }
}

TEST(Tiktoken, RecoversTheMergesThatMadeARandomVocabulary) {
  std::mt19937 random(7);
  std::vector<std::string> pieces(400);
  for (std::string& piece : pieces) piece = std::string(1, "abc"[random() % 3]);
  std::vector<std::string> tokens = {"a", "b", "c"};
  std::vector<std::string> merges;
  while (merges.size() < 40) {
    const size_t chosen = random() % (pieces.size() - 1);
    const std::string left = pieces[chosen];
    const std::string right = pieces[chosen + 1];
    for (size_t at = 0; at + 1 < pieces.size(); ++at) {
      if (pieces[at] != left || pieces[at + 1] != right) continue;
      pieces[at] += right;
      pieces.erase(pieces.begin() + at + 1);
    }
    tokens.push_back(left + right);
    merges.push_back(fmt::format("{} {}", left, right));
  }
  std::string file;
  for (size_t rank = 0; rank < tokens.size(); ++rank) {
    std::string encoded(tokens[rank].size() * 2 + 4, '\0');
    encoded.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(encoded.data()),
                                   reinterpret_cast<const unsigned char*>(tokens[rank].data()), tokens[rank].size()));
    file += fmt::format("{} {}\n", encoded, rank);
  }
  EXPECT_EQ(families::parse_tiktoken(file, "t").merges, merges);
}

TEST(PreTokenizer, MistralsTokensGetTekkensRulesInPlaceOfLlamasUnlessTheUserChooses) {
  TokenizerFolder folder;
  const auto rules_with = [&](std::string_view fourth) {
    folder.write("tokenizer.json", fmt::format(R"({{{},"model":{{"type":"BPE","merges":[["a","b"]],
                                 "vocab":{{"<unk>":0,"<s>":1,"</s>":2,"{}":3,"a":4,"b":5,"ab":6}}}}}})",
                                               split_rules(kLlama3Split), fourth));
    folder.convert();
    return std::string(folder.keys.text("tokenizer.ggml.pre").value());
  };
  EXPECT_EQ(rules_with("c"), "llama-bpe");
  EXPECT_EQ(rules_with("[INST]"), "tekken");
  EXPECT_THAT(folder.notices, testing::Contains(testing::Field(&Notice::code, "pre-tokenizer-corrected")));
  folder.pre_tokenizer = "llama-bpe";
  EXPECT_EQ(rules_with("[INST]"), "llama-bpe");
}

}  // namespace
}  // namespace togguf::test
