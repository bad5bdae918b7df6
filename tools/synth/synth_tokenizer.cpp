#include "base/text.h"
#include "families/tokenizer/tiktoken.h"
#include "tools/synth/blueprint.h"

namespace togguf::tools {

std::string synth_tokenizer_json(uint32_t size) {
  const size_t ordinary = size - std::size(kSynthSpecialTokens);
  std::vector<std::string> vocabulary;
  const auto add_token = [&](std::string_view text) {
    vocabulary.push_back(fmt::format("\"{}\": {}", text, vocabulary.size()));
  };
  for (int byte = 0; byte < 256; ++byte) {
    const std::string text = families::byte_level_text(std::string(1, static_cast<char>(byte)));
    add_token(text == "\"" || text == "\\" ? "\\" + text : text);
  }

  // Every word of small letters, shortest first, so that the file is as large as a real one.
  std::vector<std::string> merges;
  std::vector<std::string> words = {families::byte_level_text(" ")};
  for (char letter = 'a'; letter <= 'z'; ++letter) words.emplace_back(1, letter);
  for (size_t stem = 0; vocabulary.size() < ordinary; ++stem) {
    for (char letter = 'a'; letter <= 'z' && vocabulary.size() < ordinary; ++letter) {
      merges.push_back(fmt::format("\"{} {}\"", words[stem], letter));
      words.push_back(words[stem] + letter);
      add_token(words.back());
    }
  }

  std::vector<std::string> added;
  for (const std::string_view token : kSynthSpecialTokens) {
    added.push_back(fmt::format(R"({{"id": {}, "content": "{}", "special": true, "normalized": false, )"
                                R"("single_word": false, "lstrip": false, "rstrip": false}})",
                                ordinary + added.size(), token));
  }
  return fmt::format(R"({{
  "version": "1.0",
  "added_tokens": [{1}],
  "pre_tokenizer": {0},
  "decoder": {0},
  "model": {{
    "type": "BPE",
    "vocab": {{
      {2}
    }},
    "merges": [
      {3}
    ]
  }}
}}
)",
                     R"({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true})",
                     join(added), join(vocabulary, ",\n      "), join(merges, ",\n      "));
}

std::string synth_tokenizer_config() {
  return R"({
  "tokenizer_class": "PreTrainedTokenizerFast",
  "bos_token": "<|endoftext|>",
  "eos_token": "<|im_end|>",
  "add_bos_token": false,
  "chat_template": "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n)"
         R"({% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
}
)";
}

}  // namespace togguf::tools
