#include <protozero/pbf_writer.hpp>

#include "families/tokenizer/sentencepiece.h"
#include "tests/families/tokenizer/tokenizer_folder.h"

namespace togguf::test {
namespace {

struct ModelPiece {
  std::string text;
  float score;
  int type = 1;
};

std::string sentencepiece_model(const std::vector<ModelPiece>& pieces, bool unigram = false) {
  std::string bytes;
  protozero::pbf_writer model(bytes);
  for (const ModelPiece& piece : pieces) {
    protozero::pbf_writer message(model, 1);
    message.add_string(1, piece.text);
    message.add_float(2, piece.score);
    message.add_enum(3, piece.type);
  }
  protozero::pbf_writer(model, 2).add_enum(3, unigram ? 1 : 2);
  protozero::pbf_writer(model, 3).add_bool(4, unigram);
  return bytes;
}

std::string small_sentencepiece_model() {
  return sentencepiece_model({{"<unk>", 0, 2},
                              {"<s>", 0, 3},
                              {"</s>", 0, 3},
                              {"<0x00>", 0, 6},
                              {"▁a", -1},
                              {"aa", -0.0F},
                              {"▁", -2},
                              {"a", -3}});
}

constexpr std::string_view kPiecesAsJson = R"({
    "added_tokens":[{"id":0,"content":"<unk>","special":true},{"id":1,"content":"<s>","special":true},
                    {"id":2,"content":"</s>","special":true},{"id":8,"content":"▁▁"},
                    {"id":9,"content":"<|channel>","special":true}],
    "pre_tokenizer":{"type":"Metaspace","prepend_scheme":"first"},
    "model":{"type":"BPE","byte_fallback":true,"merges":[["a","a"],["▁","a"]],
             "vocab":{"<unk>":0,"<s>":1,"</s>":2,"<0x00>":3,"▁a":4,"aa":5,"▁":6,"a":7}}})";

TEST(SentencePiece, AModelAloneGivesItsPiecesAndLlamasDefaults) {
  TokenizerFolder folder;
  folder.write("tokenizer.model", small_sentencepiece_model());
  folder.rows = 9;
  folder.convert();
  EXPECT_THAT(folder.texts("model"), ElementsAre("llama"));
  EXPECT_THAT(folder.numbers("token_type"), ElementsAre(2, 3, 3, 6, 1, 1, 1, 1, 5));
  EXPECT_THAT(folder.numbers("scores"), ElementsAre(0, 0, 0, 0, -1, 0, -2, -3, -10000));
  for (const char* key : {"add_bos_token", "add_space_prefix", "bos_token_id"}) EXPECT_EQ(folder.number(key), 1) << key;
  EXPECT_EQ(folder.number("eos_token_id"), 2);
}

TEST(SentencePiece, TokenizerJsonAloneGivesTheSameKeysAsWithTheModel) {
  TokenizerFolder folder;
  folder.write("tokenizer.json", kPiecesAsJson);
  folder.convert();
  const Metadata alone = folder.keys;
  EXPECT_EQ(folder.texts("tokens")[8], "  ");
  folder.write("tokenizer.model", small_sentencepiece_model());
  folder.convert();
  for (const auto& [key, value] : folder.keys.entries()) EXPECT_TRUE(value == *alone.find(key)) << key;
}

TEST(SentencePiece, AStaleModelBesideAChangedTokenizerJsonIsIgnored) {
  TokenizerFolder folder;
  folder.write("tokenizer.model", small_sentencepiece_model());
  folder.write("tokenizer.json", replace_all(kPiecesAsJson, R"("a":7)", R"("b":7)"));
  folder.convert();
  EXPECT_EQ(folder.texts("tokens")[7], "b");
}

TEST(SentencePiece, TokenizerJsonDecidesOnTheLeadingSpaceEvenBesideItsModel) {
  TokenizerFolder folder;
  folder.write("tokenizer.model", small_sentencepiece_model());
  folder.write("tokenizer.json", replace_all(kPiecesAsJson, "first", "never"));
  folder.convert();
  EXPECT_EQ(folder.number("add_space_prefix"), 0);
}

TEST(SentencePiece, LlamasClassAddsABosAndNamesTheEosWhateverTheModelOrTheConfigSay) {
  TokenizerFolder folder;
  folder.config = R"({"eos_token_id":2})";
  folder.write("tokenizer.model",
               sentencepiece_model({{"<unk>", 0, 2}, {"<s>", 0, 3}, {"</s>", 0, 3}, {"<e>", 0, 3}}, true));
  folder.write("tokenizer_config.json", R"({"tokenizer_class":"LlamaTokenizer","eos_token":"<e>"})");
  folder.convert();
  EXPECT_EQ(folder.number("add_bos_token"), 1);
  EXPECT_THAT(folder.numbers("eos_token_ids"), ElementsAre(3, 2));
}

TEST(SentencePiece, Gemma4KeepsItsMergesAndShowsItsChannelMarkers) {
  TokenizerFolder folder;
  folder.architecture = "gemma4";
  folder.write("tokenizer.json", replace_all(kPiecesAsJson, "first", "never"));
  folder.convert();
  EXPECT_THAT(folder.texts("model"), ElementsAre("gemma4"));
  EXPECT_THAT(folder.texts("merges"), ElementsAre("a a", "▁ a"));
  EXPECT_EQ(folder.numbers("token_type")[9], 4);
  EXPECT_EQ(folder.number("add_space_prefix"), 0);
  EXPECT_EQ(folder.number("add_bos_token"), 1);
}

TEST(SentencePiece, AModelCutAnywhereIsRefused) {
  const std::string whole = small_sentencepiece_model();
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT(error_of([&] { families::parse_sentencepiece(whole.substr(0, size), "m"); }), HasSubstr("not a whole"));
  }
}

TEST(Unigram, XlmRobertaHasFairseqsIdsFromEitherFile) {
  TokenizerFolder folder;
  folder.architecture = "nomic-bert-moe";
  const auto expect_keys = [&] {
    folder.convert();
    EXPECT_THAT(folder.texts("model"), ElementsAre("t5"));
    EXPECT_THAT(folder.texts("tokens"), ElementsAre("<s>", "<pad>", "</s>", "<unk>", "▁a", "<mask>"));
    EXPECT_THAT(folder.numbers("token_type"), ElementsAre(3, 3, 3, 2, 1, 3));
    EXPECT_THAT(folder.numbers("scores"), ElementsAre(0, 0, 0, 0, -2.5, 0));
    for (const char* key : {"add_bos_token", "add_eos_token", "add_space_prefix", "remove_extra_whitespaces"}) {
      EXPECT_EQ(folder.number(key), 1) << key;
    }
  };
  folder.write("sentencepiece.bpe.model",
               sentencepiece_model({{"<unk>", 0, 2}, {"<s>", 0, 3}, {"</s>", 0, 3}, {"▁a", -2.5}}, true));
  expect_keys();
  folder.write("tokenizer.json", R"({
      "added_tokens":[{"id":0,"content":"<s>","special":true},{"id":1,"content":"<pad>","special":true},
                      {"id":2,"content":"</s>","special":true},{"id":3,"content":"<unk>","special":true},
                      {"id":5,"content":"<mask>","special":true}],
      "normalizer":{"type":"Precompiled","precompiled_charsmap":"AAAAAAc="},
      "pre_tokenizer":{"type":"Sequence","pretokenizers":[{"type":"WhitespaceSplit"},{"type":"Metaspace"}]},
      "post_processor":{"type":"RobertaProcessing","cls":["<s>",0],"sep":["</s>",2]},
      "model":{"unk_id":3,"vocab":[["<s>",0],["<pad>",0.0],["</s>",0],["<unk>",0],["▁a",-2.5],["<mask>",0]]}})");
  expect_keys();
  EXPECT_THAT(folder.numbers("precompiled_charsmap"), ElementsAre(0, 0, 0, 0, 7));
  EXPECT_EQ(folder.number("add_sep_token"), 1);
}

TEST(WordPiece, MarksWordStartsAndStatesItsRulesOfCase) {
  TokenizerFolder folder;
  folder.architecture = "bert";
  folder.write("vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\nrun\n##ning\n");
  folder.convert();
  EXPECT_THAT(folder.texts("tokens"), ElementsAre("[PAD]", "[UNK]", "[CLS]", "[SEP]", "▁run", "ning"));
  EXPECT_EQ(folder.number("bos_token_id"), 2);
  EXPECT_EQ(folder.number("seperator_token_id"), 3);
  EXPECT_EQ(folder.number("token_type_count"), 2);
  const auto rules = [&folder](const char* settings) {
    folder.write("tokenizer_config.json", settings);
    folder.convert();
    return std::vector{folder.number("normalizer.lowercase"), folder.number("normalizer.strip_accents")};
  };
  EXPECT_THAT(rules(R"({"do_lower_case":false})"), ElementsAre(0, 0));
  EXPECT_THAT(rules(R"({"strip_accents":false})"), ElementsAre(1, 0));
  EXPECT_THAT(rules(R"({"do_lower_case":false,"strip_accents":true})"), ElementsAre(0, 1));
  folder.write("tokenizer_config.json", R"({"tokenize_chinese_chars":false})");
  EXPECT_THAT(folder.refusal(), HasSubstr("tokenize_chinese_chars is false"));
}

TEST(WordPiece, WhatIsNoListOfTokensIsRefused) {
  TokenizerFolder folder;
  folder.write("vocab.txt", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT(folder.refusal(), HasSubstr("Git LFS"));
  folder.write("vocab.txt", "[UNK]\ncaf\xe9\n");
  EXPECT_THAT(folder.refusal(), HasSubstr("is not UTF-8"));
  folder.write("vocab.txt", "[UNK]\n[CLS]\n");
  folder.rows = 256;
  EXPECT_THAT(folder.refusal(), HasSubstr("cut short"));
}

TEST(WordPiece, OfTwoEqualLinesTheLaterHasTheToken) {
  TokenizerFolder folder;
  folder.write("vocab.txt", "a\nb\na\n");
  folder.convert();
  EXPECT_THAT(folder.texts("tokens"), ElementsAre("▁[PAD0]", "▁b", "▁a"));
}

}  // namespace
}  // namespace togguf::test
