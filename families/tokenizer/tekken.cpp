#include "families/tokenizer/tekken.h"

#include <iterator>
#include <string>
#include <vector>

#include "base/text.h"
#include "families/tokenizer/tiktoken.h"

namespace togguf::families {
namespace {

// Files up to version 7 do not list theirs.
constexpr std::string_view kEarlyTekkenSpecials[] = {"<unk>",
                                                     "<s>",
                                                     "</s>",
                                                     "[INST]",
                                                     "[/INST]",
                                                     "[AVAILABLE_TOOLS]",
                                                     "[/AVAILABLE_TOOLS]",
                                                     "[TOOL_RESULTS]",
                                                     "[/TOOL_RESULTS]",
                                                     "[TOOL_CALLS]",
                                                     "[IMG]",
                                                     "<pad>",
                                                     "[IMG_BREAK]",
                                                     "[IMG_END]",
                                                     "[PREFIX]",
                                                     "[MIDDLE]",
                                                     "[SUFFIX]",
                                                     "[SYSTEM_PROMPT]",
                                                     "[/SYSTEM_PROMPT]",
                                                     "[TOOL_CONTENT]"};

// The file has more ranks than the model uses.
Vocabulary tekken_ranks(const Json& list, uint32_t count) {
  const std::vector<Json> entries = list.elements();
  if (entries.size() < count)
    throw list.error(fmt::format("has {} ranks, but default_vocab_size needs {}", entries.size(), count));
  std::string lines;
  for (uint32_t rank = 0; rank < count; ++rank) {
    const Json& entry = entries[rank];
    const auto bytes = entry.get<std::string_view>("token_bytes");
    if (entry.get<uint32_t>("rank") != rank) throw entry.error("is out of the order of ranks");
    if (bytes.empty() || !decode_base64(bytes)) throw entry.at("token_bytes").error("is not base64");
    lines += fmt::format("{} {}\n", bytes, rank);
  }
  return parse_tiktoken(lines, list.file());
}

// As the items of a tokenizer.json's added_tokens.
std::vector<std::string> tekken_specials(const Json& file, uint32_t count) {
  std::vector<std::string> texts;  // as JSON
  if (const std::optional<Json> list = file.find("special_tokens")) {
    for (const Json& token : list->elements()) {
      if (token.get<uint32_t>("rank") != texts.size()) throw token.error("is out of the order of ranks");
      texts.push_back(token.at("token_str").dump());
    }
  } else {
    for (const std::string_view text : kEarlyTekkenSpecials) texts.push_back(fmt::format("\"{}\"", text));
  }
  if (texts.size() > count) {
    throw InputError(file.file(), "has {} special tokens, but default_num_special_tokens is {}", texts.size(), count);
  }
  std::vector<std::string> items;
  for (size_t id = 0; id < count; ++id) {
    const std::string text = id < texts.size() ? texts[id] : fmt::format("\"<SPECIAL_{}>\"", id);
    items.push_back(fmt::format(R"({{"id": {}, "content": {}, "special": true}})", id, text));
  }
  return items;
}

}  // namespace

Tekken read_tekken(const Json& file) {
  const Json config = file.at("config");
  const auto size = config.get<uint32_t>("default_vocab_size");
  const auto specials = config.get<uint32_t>("default_num_special_tokens");
  if (size > kMaxTokens || specials >= size) {
    throw config.at("default_vocab_size")
        .error(fmt::format("should be above default_num_special_tokens, and at most {}", kMaxTokens));
  }
  Vocabulary vocabulary = tekken_ranks(file.at("vocab"), size - specials);
  vocabulary.tokens.insert(vocabulary.tokens.begin(), specials, Token{});
  const std::string rules = fmt::format(R"({{
      "model": {{"type": "BPE", "ignore_merges": true}},
      "added_tokens": [{}],
      "pre_tokenizer": {{"type": "Sequence", "pretokenizers": [
          {{"type": "Split", "pattern": {{"Regex": {}}}, "behavior": "Isolated"}},
          {{"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}}]}},
      "post_processor": {{"type": "TemplateProcessing", "single": [{{"SpecialToken": {{"id": "<s>"}}}}, {{"Sequence": {{"id": "A"}}}}]}}}})",
                                        join(tekken_specials(file, specials)), config.at("pattern").dump());
  return {.rules = Json::parse(rules, file.file()), .vocabulary = std::move(vocabulary)};
}

}  // namespace togguf::families
