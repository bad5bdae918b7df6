#include "families/tokenizer/added_tokens.h"

#include <algorithm>

#include <map>
#include <set>

#include "io/text.h"

namespace togguf::families {
namespace {

// What llama.cpp's converter gives added tokens. They are matched whole, so it only has to rank below every merge.
constexpr float kAddedTokenScore = -1000;

struct AddedToken {
  std::string text;
  std::optional<bool> special;  // added_tokens.json does not say
};

std::map<uint64_t, AddedToken> listed_added_tokens(const TokenizerFiles& files) {
  std::map<uint64_t, AddedToken> added;
  const io::Json ids = io::Json::load_if_present(files.request.folder / "added_tokens.json");
  for (const auto& [text, id] : ids.members()) added[id.as<uint32_t>()] = {std::string(text), std::nullopt};
  if (const auto decoder = files.settings.find("added_tokens_decoder")) {
    for (const auto& [key, token] : decoder->members()) {
      const auto id = parse_whole_number(key);
      if (!id) throw token.error("is not under a token id");
      added[*id] = {token_content(token), token.is_object() && token.get("special", false)};
    }
  }
  // tokenizer.json comes last because it is what tokenizes: a token that only another file renames keeps its text.
  if (const auto list = files.rules.find("added_tokens")) {
    for (const io::Json& token : list->elements()) {
      AddedToken& entry = added[token.get<uint32_t>("id")];
      const std::string text = token_content(token);
      entry = {text, token.get("special", false) || (entry.text == text && entry.special.value_or(false))};
    }
  }
  return added;
}

// The tokens that the settings give a role. Hugging Face treats them as special even where no list has them.
std::set<std::string> named_special_tokens(const TokenizerFiles& files, Algorithm algorithm) {
  std::set<std::string> names;
  if (algorithm == Algorithm::word_piece) names = {"[CLS]", "[SEP]", "[UNK]", "[PAD]", "[MASK]"};
  if (files.model_type() == "roberta") names = {"<s>", "</s>", "<unk>", "<pad>", "<mask>"};
  if (files.model_type() == "gpt2") names = {"<|endoftext|>"};
  for (const io::Json& file : {files.settings, files.special_map}) {
    for (const char* key :
         {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}) {
      if (const auto token = file.find(key)) names.insert(token_content(*token));
    }
    for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
      const auto list = file.find(key);
      if (!list || !list->is_array()) continue;
      for (const io::Json& token : list->elements()) names.insert(token_content(token));
    }
  }
  return names;
}

// Publishers leave many markers unflagged; shown as text, they would leak into replies.
bool looks_like_marker(std::string_view text) {
  const auto between = [&](std::string_view open, std::string_view close) {
    return text.starts_with(open) && text.ends_with(close);
  };
  return between("<|", "|>") || between("<｜", "｜>") || between("<unused", ">") || text == "<pad>" ||
         text == "<mask>" || text == "<2mass>" || text == "[@BOS@]";
}

// llama.cpp's parser of Gemma 4's reasoning and tool calls has to see these in the reply.
bool is_parsed_from_replies(std::string_view text) {
  constexpr std::string_view kMarkers[] = {"<|channel>",       "<channel|>",       "<|tool_call>", "<tool_call|>",
                                           "<|tool_response>", "<tool_response|>", "<|\"|>"};
  return std::ranges::count(kMarkers, text) > 0;
}

}  // namespace

void add_added_tokens(const TokenizerFiles& files, Vocabulary& vocabulary) {
  const std::set<std::string> named = named_special_tokens(files, vocabulary.algorithm);
  for (auto& [id, added] : listed_added_tokens(files)) {
    const Token old = id < vocabulary.tokens.size() ? vocabulary.tokens[id] : Token{};
    const bool known = old.text == added.text;
    if (known && (old.type == TokenType::byte ||
                  (vocabulary.algorithm == Algorithm::unigram && old.type == TokenType::unknown))) {
      continue;
    }
    bool control = added.special.value_or(named.contains(added.text)) || looks_like_marker(added.text);
    if (vocabulary.algorithm == Algorithm::piece_bpe && is_parsed_from_replies(added.text)) control = false;
    vocabulary.put(id, {.text = std::move(added.text),
                        .score = known && vocabulary.algorithm == Algorithm::unigram ? old.score : kAddedTokenScore,
                        .type = control ? TokenType::control : TokenType::user_defined,
                        .added = true});
  }
  if (files.has_rules()) return;
  for (Token& token : vocabulary.tokens) {
    if (token.type == TokenType::normal && named.contains(token.text)) token.type = TokenType::control;
  }
}

}  // namespace togguf::families
