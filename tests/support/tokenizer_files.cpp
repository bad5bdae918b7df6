#include "tests/support/tokenizer_files.h"

#include <fstream>

#include "base/text.h"

namespace togguf::test {

void write_tokenizer(const Path& folder, uint32_t token_count) {
  // The 256 characters that byte-level tokenizers spell bytes with, as JSON escapes.
  std::vector<std::string> bytes;
  for (uint32_t code = '!'; code <= 323; ++code) {
    if (code < 127 || (code > 160 && code != 173)) bytes.push_back(fmt::format("\\u{:04x}", code));
  }
  std::vector<std::string> vocabulary;
  std::vector<std::string> merges;
  for (uint32_t id = 0; id + 1 < token_count; ++id) {
    const std::string left = id < 256 ? "" : bytes.at(id / 256 - 1);
    vocabulary.push_back(fmt::format(R"("{}{}":{})", left, bytes[id % 256], id));
    if (!left.empty()) merges.push_back(fmt::format(R"(["{}","{}"])", left, bytes[id % 256]));
  }
  std::filesystem::create_directories(folder);
  std::ofstream(folder / "tokenizer.json")
      << fmt::format(R"({{"added_tokens":[{{"id":{},"content":"<|endoftext|>","special":true}}],)"
                     R"("pre_tokenizer":{{"type":"ByteLevel","add_prefix_space":false}},)"
                     R"("model":{{"type":"BPE","vocab":{{{}}},"merges":[{}]}}}})",
                     token_count - 1, join(vocabulary), join(merges));
  std::ofstream(folder / "tokenizer_config.json") << R"({"bos_token":"<|endoftext|>","eos_token":"<|endoftext|>"})";
}

}  // namespace togguf::test
