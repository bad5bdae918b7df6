#include "tools/ollama/modelfile.h"

#include <gmock/gmock.h>

#include <random>

#include "tests/support/scratch.h"
#include "tools/ollama/store.h"

namespace togguf::tools {
namespace {

TEST(Modelfile, TakesEveryDirectiveAsSavedOnWindows) {
  const test::Scratch scratch;
  const Modelfile file = read_modelfile(scratch.write(
      "Modelfile",
      "\xEF\xBB\xBF# a comment\r\nfrom  ./model \r\nFROM \"my mmproj.gguf\"\r\nADAPTER a\r\nDraft d\r\n"
      "TEMPLATE \"\"\"{{ .Prompt }}\r\n# \"quoted\"\r\n\"\"\"\r\nSYSTEM first\r\n\tSYSTEM C# is \"sharp\" \\n\r\n"
      "LICENSE one\r\nLICENSE two\r\nPARAMETER stop \" \"\r\nPARAMETER stop <e>\r\nPARAMETER seed 1\r\n"
      "PARAMETER seed -7\r\nPARAMETER top_p .5\r\nPARAMETER use_mmap False\r\nPARAMETER mirostat 1\r\n"
      "MESSAGE user \"two\r\nlines\"\r\nRENDERER r\r\nPARSER p\r\nREQUIRES v0.14.0-rc1"));
  EXPECT_THAT(file.from, testing::ElementsAre("./model", "my mmproj.gguf"));
  EXPECT_EQ(file.resolve(*file.adapter), scratch / "a");
  EXPECT_EQ(file.resolve("/" + *file.draft), "/d");
  EXPECT_EQ(file.chat_template, "{{ .Prompt }}\n# \"quoted\"\n");
  EXPECT_EQ(file.system, R"(C# is "sharp" \n)");
  EXPECT_THAT(file.licenses, testing::ElementsAre("one", "two"));
  EXPECT_THAT(file.stops, testing::ElementsAre(" ", "<e>"));
  EXPECT_EQ(file.parameters, (decltype(file.parameters){{"seed", int64_t{-7}}, {"top_p", 0.5}, {"use_mmap", false}}));
  EXPECT_THAT(test::texts_of(file.notices), testing::ElementsAre(testing::HasSubstr("mirostat")));
  EXPECT_THAT(file.messages, testing::ElementsAre(testing::FieldsAre("user", "two\nlines")));
  EXPECT_EQ(*file.renderer + *file.parser + *file.required_version, "rp0.14.0-rc1");
}

TEST(Modelfile, AMistakeIsRefusedWithItsLine) {
  const std::pair<const char*, const char*> cases[] = {
      {"FORM x", "'FORM' is none of"},
      {"SYSTEM", "a value is missing"},
      {"SYSTEM \"\"\"open\n\"\n", "would close"},
      {"PARAMETER temp 1", "no parameter 'temp'"},
      {"PARAMETER top_k 1.5", "a whole number"},
      {"PARAMETER top_p nan", "a number"},
      {"PARAMETER use_mmap maybe", "true or false"},
      {"MESSAGE tool x", "role"},
      {"REQUIRES latest", "a version"},
      {"TEMPLATE {% for m in messages %}{% endfor %}", "is Jinja"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT(test::error_of([&] { parse_modelfile(std::string("FROM x\n\n") + each.first, "M"); }),
                AllOf(testing::StartsWith("M: line 3: "), testing::HasSubstr(each.second)));
  }
  EXPECT_THAT(test::error_of([] { parse_modelfile("SYSTEM x", "M"); }), testing::HasSubstr("no FROM"));
  EXPECT_THAT(test::error_of([] { parse_modelfile("\xFF\xFE", "M"); }), testing::HasSubstr("not UTF-8"));
}

TEST(Modelfile, AnyTextInTripleQuotesComesBackAsItIs) {
  std::mt19937 random(3);
  const char* pieces[] = {"\n", " ", "#", "\"a", "\\", "FROM y", "{{", "é"};
  for (int round = 0; round < 200; ++round) {
    std::string text;
    while (random() % 12 != 0) text += pieces[random() % std::size(pieces)];
    EXPECT_EQ(parse_modelfile("SYSTEM \"\"\"" + text + "\"\"\"\nFROM x", "M").system, text);
  }
}

TEST(OllamaName, HasDefaultsAndCannotLeaveTheStore) {
  const OllamaStore store("s");
  EXPECT_EQ(store.manifest_path(*OllamaName::parse("a.b")), "s/manifests/registry.ollama.ai/library/a.b/latest");
  EXPECT_EQ(store.manifest_path(*OllamaName::parse("host:80/me/m:q4")), "s/manifests/host:80/me/m/q4");
  for (const char* text : {"", "..", "../m", "m:..", "/m", "m/", "m:", "a.b/m", "a/b/c/d", "m n", "m:a:b", "-m"}) {
    EXPECT_FALSE(OllamaName::parse(text)) << text;
  }
  EXPECT_FALSE(OllamaName::parse(std::string(81, 'm')));
}

}  // namespace
}  // namespace togguf::tools
