#include <gmock/gmock.h>

#include <cstdlib>
#include <random>

#include "tests/support/scratch.h"
#include "tools/ollama/chat_format.h"
#include "tools/ollama/release.h"

namespace togguf::test {
namespace {

using tools::OllamaRelease;

TEST(OllamaRelease, IsComparedByItsNumbers) {
  const auto of = [](std::string_view text) { return OllamaRelease::parse(text).value(); };
  EXPECT_EQ(of("v0.33.0-rc1").text(), "0.33.0");
  EXPECT_EQ(of("0.0.0").text(), "newest");
  for (const char* old : {"0.9.6", "0.24", "0.29.99"}) EXPECT_FALSE(of(old).uses_llama_server()) << old;
  for (const char* recent : {"0.30", "0.100.1", "1.0", "newest"}) EXPECT_TRUE(of(recent).uses_llama_server()) << recent;
  for (const char* bad : {"", "24", "0.", "0.x", "0.1.2.3", "-1.0"}) EXPECT_FALSE(OllamaRelease::parse(bad)) << bad;
  EXPECT_EQ(of("0.30.8").llama_cpp_build(), 9509U);
  EXPECT_EQ(of("0.33").llama_cpp_build(), std::nullopt);
}

// PATH holds only a script of the test's, so no real Ollama is asked.
class WithOwnOllama : public testing::Test {
 protected:
  WithOwnOllama() { setenv("PATH", scratch_.path().c_str(), 1); }
  ~WithOwnOllama() override { setenv("PATH", path_.c_str(), 1); }

  std::string chosen_if_it_says(const std::string& words, const std::optional<std::string>& named = {}) {
    permissions(scratch_.write("ollama", "#!/bin/sh\n[ \"$*\" = --version ] && echo '" + words + "'"),
                std::filesystem::perms::owner_all);
    return tools::choose_ollama_release(named, notices_).text();
  }

  std::string path_ = std::getenv("PATH") != nullptr ? std::getenv("PATH") : "";
  Scratch scratch_;
  Notices notices_;
};

TEST_F(WithOwnOllama, TheOptionOutranksTheServerWhichOutranksTheClient) {
  EXPECT_EQ(tools::choose_ollama_release({}, notices_).text(), "newest");
  EXPECT_EQ(chosen_if_it_says("ollama version is 0.24.0", "0.31"), "0.31.0");
  EXPECT_EQ(chosen_if_it_says("ollama version is 0.24.0\nWarning: client version is 0.32.1"), "0.24.0");
  EXPECT_EQ(
      chosen_if_it_says("Warning: could not connect to a running Ollama instance\nWarning: client version is 0.32.1"),
      "0.32.1");
  EXPECT_THAT(notices_, testing::IsEmpty());
  EXPECT_EQ(chosen_if_it_says("no such flag"), "newest");
  EXPECT_EQ(notices_.at(0).code, "ollama-version-unknown");
}

// The prompt, "computed" or "none".
std::string default_prompt_of(const std::string& jinja) {
  Metadata metadata;
  metadata.set("tokenizer.chat_template", jinja);
  const tools::DefaultPrompt prompt = tools::recognize_chat_format(metadata).value().default_prompt;
  return !prompt.exists ? "none" : prompt.text.empty() ? "computed" : prompt.text;
}

TEST(DefaultPrompt, IsKeptOnlyWhereAPlainChatSurelyGetsThatText) {
  const std::string turn = R"({{ '<|im_start|>system\nIt\'s {{ me }}.<|im_end|>\n' }})";
  const std::pair<std::string, const char*> cases[] = {
      {"{% for m in messages %}{% if loop.first and m.role != 'system' %}" + turn + "{% endif %}{% endfor %}",
       "It's {{ me }}."},
      {"{%- if tools %}{{ 'You are a caller.' }}{%- else %}" + turn + "{% endif %}", "It's {{ me }}."},
      {"{% if messages[0].role != 'system' %}<|im_start|>system\nBe brief.<|im_end|>\n{% endif %}", "Be brief."},
      {R"({%- set default_system_message = "Be\nbrief." -%}[SYSTEM_PROMPT][INST])", "Be\nbrief."},
      {"{% if tools %}{% if no_system %}" + turn + "{% endif %}{% endif %}", "none"},
      {"{# " + turn + " #}<|im_start|>", "none"},
      {R"({% set system_message = '' %}{{ '<|im_start|>system\n' + m.content + '<|im_end|>' }})", "none"},
      {"<|im_start|>system\n{{ system }}<|im_end|>", "none"},
      {"{% if enable_thinking %}" + turn + "{% endif %}", "computed"},
      {"{% if terse %}{% else %}" + turn + "{% endif %}", "computed"},
      {"{% set system_message = 'Today is ' + strftime_now('%d') %}<|im_start|>", "computed"},
      {R"({{ '<|im_start|>system\nYou are ' + name + '<|im_end|>' }})", "computed"},
      {turn + R"({{ '<|im_start|>system\nOther.<|im_end|>' }})", "computed"},
  };
  for (const auto& [jinja, expected] : cases) EXPECT_EQ(default_prompt_of(jinja), expected) << jinja;
}

TEST(DefaultPrompt, IsFoundBeforeAnyDamage) {
  const char* const pieces[] = {"{%", "%}",   "{{",     "}}",      "{#",    "'", "\"",
                                "\\", " if ", " else ", " endif ", " for ", "x"};
  std::mt19937 random(18);
  for (int round = 0; round < 300; ++round) {
    std::string jinja = R"({{ '<|im_start|>system\nBe brief.<|im_end|>' }})";
    for (size_t count = random() % 24; count > 0; --count) jinja += pieces[random() % std::size(pieces)];
    EXPECT_EQ(default_prompt_of(jinja), "Be brief.") << jinja;
  }
}

}  // namespace
}  // namespace togguf::test
