#include <gmock/gmock.h>

#include "evaluate/text/chunks.h"
#include "tests/evaluate/mock_model.h"

namespace togguf::evaluate {
namespace {

using testing::HasSubstr;

class Text : public testing::Test {
 protected:
  // With "^" for the special token, and "|" after each chunk.
  std::string chunked(const TextOptions& options) {
    test::ByteTokenizer tokenizer;
    const Chunks chunks = Texts(options).take_chunks(tokenizer, notices_);
    std::string shown;
    for (size_t index = 0; index < chunks.tokens.size(); ++index) {
      shown += chunks.tokens[index] == test::ByteTokenizer::kStart ? '^' : static_cast<char>(chunks.tokens[index]);
      if ((index + 1) % chunks.length == 0) shown += '|';
    }
    return shown;
  }
  std::string chunked(const char* name, std::string_view text, uint32_t length) {
    return chunked({.files = {scratch_.write(name, text)}, .chunk_tokens = length});
  }
  std::string refusal(const char* name, std::string_view text) {
    return test::error_of([&] { chunked(name, text, 16); });
  }

  test::Scratch scratch_;
  Notices notices_;
};

TEST_F(Text, EachChunkStartsWithTheFirstTokenAndTheRestIsDropped) {
  EXPECT_EQ(chunked("a.txt", "abcdefghijklm", 4), "^abc|^efg|^ijk|");
}

TEST_F(Text, FilesTakeTurnsUpToTheLimitAndAShortOneIsNoticed) {
  const std::vector<Path> files = {scratch_.write("a", "abcdefghijklmnopq"), scratch_.write("b", "x"),
                                   scratch_.write("c", "01234")};
  EXPECT_EQ(chunked({.files = files, .chunk_tokens = 4, .chunks = 4}), "^abc|^012|^efg|^ijk|");
  ASSERT_EQ(notices_.size(), 1U);
  EXPECT_THAT(notices_[0].text, HasSubstr("b: has 2 tokens"));
}

TEST_F(Text, PartsShareEveryChunkOutOnce) {
  const Chunks all = {2, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}};
  EXPECT_EQ(all.share({0, 2}).tokens, (Tokens{0, 1, 4, 5, 8, 9}));
  EXPECT_EQ(all.share({1, 2}).tokens, (Tokens{2, 3, 6, 7}));
}

TEST_F(Text, SavedOnWindowsItGivesTheSameChunks) {
  EXPECT_EQ(chunked("a.txt",
                    "\xEF\xBB\xBF"
                    "ab\r\ncd\r\nef",
                    8),
            "^ab\ncd\ne|");
  EXPECT_EQ(chunked("a.JSONL", "\xEF\xBB\xBF{\"text\": \"abc\"}\r\n\r\n{\"text\": \"def\"}", 8), "^abc^def|");
}

TEST_F(Text, SpecialTokensInPlainTextCountOnlyOnRequest) {
  const Path path = scratch_.write("a.txt", "a<s>bcd");
  EXPECT_EQ(chunked({.files = {path}, .chunk_tokens = 6}), "^a<s>b|");
  EXPECT_EQ(chunked({.files = {path}, .chunk_tokens = 6, .parse_special = true}), "^a^bcd|");
}

TEST_F(Text, ALongTextWithoutLinesLosesNothingBetweenItsPieces) {
  std::string text = "a";
  for (int count = 0; count < 600'000; ++count) text += "\xC3\xA9";
  EXPECT_TRUE(chunked("a.txt", text, text.size() + 1) == "^" + text + "|");
}

TEST_F(Text, EveryFormOfAChatGoesThroughTheTemplate) {
  for (const char* line :
       {R"({"messages": [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "yo"}]})",
        R"({"conversations": [{"from": "human", "value": "hi"}, {"from": "gpt", "value": "yo"}]})",
        R"([{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "hi"}]},)"
        R"( {"role": "assistant", "content": "yo", "tool_calls": []}])"}) {
    EXPECT_EQ(chunked("a.jsonl", line, 21), "^user:hi^assistant:yo|") << line;
  }
}

TEST_F(Text, ASpecialTokenInAMessageStaysText) {
  EXPECT_EQ(chunked("a.jsonl", R"([{"role": "a", "content": "x<s>y"}, {"role": "b", "content": "\u00010\u0001"}])", 14),
            "^a:x<s>y^b:\1"
            "0\1|");
}

TEST_F(Text, BadTextIsRefusedWithItsPlace) {
  EXPECT_THAT(refusal("a.txt", std::string_view("a\0b\0", 4)), HasSubstr("a.txt: is not text in UTF-8"));
  EXPECT_THAT(refusal("a.txt", "caf\xE9"), HasSubstr("a.txt: is not text in UTF-8"));
  EXPECT_THAT(refusal("a.txt", " \n"), HasSubstr("a.txt: holds no text"));
  EXPECT_THAT(refusal("a.txt", "short"), HasSubstr("has 6 tokens, which is less than one chunk of 16 [short-text]"));
  for (const char* line :
       {R"({"messages": [)", R"({"prompt": "a"})", R"({"messages": "a"})", R"([{"role": "user"}])", "7", "[7]"}) {
    EXPECT_THAT(refusal("a.jsonl", std::string("{\"text\": \"a\"}\n\n") + line), HasSubstr("a.jsonl:3: ")) << line;
  }
}

}  // namespace
}  // namespace togguf::evaluate
