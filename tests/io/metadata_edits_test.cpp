#include "io/gguf/metadata_edits.h"

#include <gmock/gmock.h>

#include "tests/support/scratch.h"

namespace togguf::io {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Metadata keys_to_edit() {
  Metadata metadata;
  metadata.set("general.architecture", "llama");
  metadata.set("llama.rope.freq_base", uint32_t{1});
  metadata.set("llama.attention.head_count", std::vector<int32_t>{1, 2});
  metadata.set("tokenizer.ggml.tokens", std::vector<std::string>{"a", "b"});
  metadata.set("own.wide", uint64_t{1});
  return metadata;
}

TEST(MetadataEdits, AValueGetsTheTypeThatItsKeyNeeds) {
  const std::vector<std::pair<std::string, Value>> cases = {
      {"general.name=123", "123"},
      {"general.name=", ""},
      {"general.url=https://a/b?c=d", "https://a/b?c=d"},
      {"general.name=str:int:é", "int:é"},
      {"tokenizer.chat_template=[INST]", "[INST]"},
      {"general.sampling.temp=1", 1.0F},
      {"general.sampling.top_k=int:40", int32_t{40}},
      {"llama.context_length=4096", uint32_t{4096}},
      {"llama.rope.freq_base=1e6", 1e6F},
      {"llama.rope.scaling.factor=int:4", 4.0F},
      {"tokenizer.ggml.add_bos_token=bool:false", false},
      {"tokenizer.ggml.eos_token_id=1", uint32_t{1}},
      {"general.tags=a, b", std::vector<std::string>{"a", "b"}},
      {R"(general.tags=["a,b"])", std::vector<std::string>{"a,b"}},
      {"llama.attention.head_count=[3,4]", std::vector<int32_t>{3, 4}},
      {"llama.attention.head_count=3", uint32_t{3}},
      {"own.wide=7", uint64_t{7}},
      {"own.wide=i8:-7", int8_t{-7}},
      {"own.new=True", true},
      {"own.new=-1", int32_t{-1}},
      {"own.new=0.5", 0.5F},
      {"own.new=nan", "nan"},
      {"own.new=f32:[1,2]", std::vector<float>{1, 2}},
  };
  for (const auto& [assignment, expected] : cases) {
    Metadata metadata = keys_to_edit();
    Notices notices;
    apply_edits({.set = {assignment}}, metadata, notices);
    EXPECT_TRUE(*metadata.find(assignment.substr(0, assignment.find('='))) == expected) << assignment;
    EXPECT_EQ(notices.size(), assignment.starts_with("own.new") ? 1 : 0) << assignment;
  }
}

TEST(MetadataEdits, WhatWouldBreakTheFileIsRefused) {
  const std::vector<std::pair<MetadataEdits, std::string>> cases = {
      {{.set = {"general.name"}}, "KEY=VALUE"},
      {{.set = {"general.name =x"}}, "not a key"},
      {{.set = {"general.name=caf\xE9"}}, "UTF-8"},
      {{.set = {"general.name=\xED\xA0\x80"}}, "UTF-8"},
      {{.set = {"general.alignment=64"}}, "layout"},
      {{.unset = {"split.count"}}, "layout"},
      {{.unset = {"general.architecture"}}, "no runtime"},
      {{.set = {"llama.context_length=4294967296"}}, "u32"},
      {{.set = {"llama.context_length=4k"}}, "u32"},
      {{.set = {"llama.context_length=str:4"}}, "reads llama.context_length as u32"},
      {{.set = {"general.sampling.temp=inf"}}, "f32"},
      {{.set = {"tokenizer.ggml.add_bos_token=no"}}, "true or false"},
      {{.set = {"tokenizer.ggml.eos_token_id=2"}}, "below 2"},
  };
  for (const auto& item : cases) {
    Metadata metadata = keys_to_edit();
    Notices notices;
    EXPECT_THAT(test::error_of([&] { apply_edits(item.first, metadata, notices); }), HasSubstr(item.second));
  }
}

TEST(MetadataEdits, ATemplateSavedOnWindowsEqualsACleanOne) {
  const test::Scratch scratch;
  Metadata metadata = keys_to_edit();
  Notices notices;
  apply_edits({.unset = {"own.wide", "typo"}, .chat_template = scratch.write("t", "\xEF\xBB\xBF{{ a }}\r\n")}, metadata,
              notices);
  EXPECT_EQ(metadata.text("tokenizer.chat_template"), "{{ a }}\n");
  EXPECT_FALSE(metadata.has("own.wide"));
  EXPECT_THAT(test::texts_of(notices), ElementsAre(HasSubstr("typo")));
  const MetadataEdits utf16{.chat_template = scratch.write("t", {"\xFF\xFE{\0", 4})};
  EXPECT_THAT(test::error_of([&] { apply_edits(utf16, metadata, notices); }), HasSubstr("not UTF-8"));
}

TEST(MetadataEdits, AJsonFileGivesItsTemplateAndAWebPageNone) {
  const test::Scratch scratch;
  Metadata metadata = keys_to_edit();
  Notices notices;
  apply_edits({.chat_template = scratch.write("t.json", R"({"chat_template":"{{ a }}\n"})")}, metadata, notices);
  EXPECT_EQ(metadata.text("tokenizer.chat_template"), "{{ a }}\n");
  const MetadataEdits page{.chat_template = scratch.write("t.jinja", "<!doctype html>")};
  EXPECT_THAT(test::error_of([&] { apply_edits(page, metadata, notices); }), HasSubstr("web page"));
}

}  // namespace
}  // namespace togguf::io
