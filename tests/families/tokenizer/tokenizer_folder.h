#pragma once

#include <gmock/gmock.h>

#include "base/text.h"
#include "families/tokenizer/tokenizer.h"
#include "tests/support/scratch.h"

namespace togguf::test {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// A checkpoint folder's tokenizer files, and the keys that they give.
struct TokenizerFolder : Scratch {
  std::string architecture = "llama";
  std::string config = "{}";
  std::optional<uint32_t> rows;
  std::optional<std::string> pre_tokenizer;
  Metadata keys;
  Notices notices;

  // Ids 0 to 2 are "a", "b" and "ab"; 3 to 7 are <s>, <e>, <x>, <y> and <z>. `rules` are further members.
  void write_byte_level(std::string_view rules = R"("pre_tokenizer":{"type":"ByteLevel"})",
                        std::string_view model = R"("merges":[["a","b"]])") const {
    std::vector<std::string> added;
    for (const char name : std::string_view("sexyz")) {
      added.push_back(fmt::format(R"({{"id":{},"content":"<{}>","special":true}})", added.size() + 3, name));
    }
    write("tokenizer.json",
          fmt::format(R"({{{},"added_tokens":[{}],"model":{{"type":"BPE","vocab":{{"a":0,"b":1,"ab":2}},{}}}}})", rules,
                      join(added), model));
  }

  void convert() {
    keys = {};
    notices = {};
    keys.set("general.architecture", architecture);
    families::add_tokenizer({path(), Json::parse(config, "config.json"), rows, pre_tokenizer}, keys, notices);
  }
  std::string refusal() {
    return error_of([&] { convert(); });
  }

  std::vector<std::string_view> texts(const std::string& key) const { return value(key).texts(); }
  std::vector<double> numbers(const std::string& key) const { return value(key).numbers(); }
  // -1 if absent.
  double number(const std::string& key) const { return keys.number("tokenizer.ggml." + key).value_or(-1); }

 private:
  const Value& value(const std::string& key) const {
    const Value* found = keys.find("tokenizer.ggml." + key);
    if (found == nullptr) throw Error("no key {}", key);
    return *found;
  }
};

}  // namespace togguf::test
