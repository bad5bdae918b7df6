#include "families/tokenizer/added_tokens.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/text.h"
#include "io/store/json_file.h"

namespace togguf::families {
namespace {

// What llama.cpp's converter gives added tokens. They are matched whole, so it only has to rank below every merge.
constexpr float kAddedTokenScore = -1000;

AddedTokens added_in_side_files(const TokenizerFiles& files) {
  AddedTokens added;
  const Json ids = io::load_json_if_present(files.request.folder / "added_tokens.json");
  for (const auto& [text, id] : ids.members()) added[id.as<uint32_t>()] = {std::string(text), std::nullopt};
  if (const auto decoder = files.settings.find("added_tokens_decoder")) {
    for (const auto& [key, token] : decoder->members()) {
      const auto id = parse_whole_number(key);
      if (!id) throw token.error("is not under a token id");
      added[*id] = {token_content(token), token.is_object() && token.get("special", false)};
    }
  }
  return added;
}

bool holds_text(const Vocabulary& vocabulary, uint64_t id, std::string_view text) {
  return id < vocabulary.tokens.size() && vocabulary.tokens[id].text == text;
}

// tokenizer.json is what tokenizes, and adding a text that it already has gives no new token. The other files may be
// a base model's, or edited by hand, so they only fill the ids that it leaves free.
AddedTokens added_beside_rules(const Json& rules, const AddedTokens& side, const Vocabulary& vocabulary) {
  AddedTokens own;
  if (const auto list = rules.find("added_tokens")) {
    for (const Json& token : list->elements()) {
      own[token.get<uint32_t>("id")] = {token_content(token), token.get("special", false)};
    }
  }
  std::unordered_map<std::string_view, uint64_t> ids;
  for (const auto& [id, token] : own) ids.emplace(token.text, id);
  for (const bool from_settings : {true, false}) {
    for (const auto& [id, token] : side) {
      if (token.special.has_value() == from_settings) ids.emplace(token.text, id);
    }
  }
  for (uint64_t id = 0; id < vocabulary.tokens.size(); ++id) {
    const auto found = ids.find(vocabulary.tokens[id].text);
    if (found == ids.end() || found->first.empty() || holds_text(vocabulary, found->second, found->first)) continue;
    if (!own.contains(id)) found->second = id;
  }

  AddedTokens added;
  for (const auto& [id, token] : own) added.emplace(ids.at(token.text), token);
  for (const auto& [stated_id, token] : side) {
    const uint64_t id = ids.at(token.text);
    if (const auto found = added.find(id); found != added.end()) {
      if (found->second.text == token.text && token.special.value_or(false)) found->second.special = true;
    } else if (id >= vocabulary.tokens.size() || holds_text(vocabulary, id, "") ||
               holds_text(vocabulary, id, token.text)) {
      added.emplace(id, token);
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
  for (const Json& file : {files.settings, files.special_map}) {
    for (const char* key :
         {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}) {
      if (const auto token = file.find(key)) names.insert(token_content(*token));
    }
    for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
      const auto list = file.find(key);
      if (list && list->is_array()) {
        for (const Json& token : list->elements()) names.insert(token_content(token));
      } else if (list && list->is_object()) {
        for (const auto& [role, token] : list->members()) {
          if (!token.is_null()) names.insert(token_content(token));
        }
      }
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

AddedTokens read_added_tokens(const TokenizerFiles& files, const Vocabulary& vocabulary) {
  const AddedTokens side = added_in_side_files(files);
  return files.has_rules() ? added_beside_rules(files.rules, side, vocabulary) : side;
}

void add_added_tokens(const TokenizerFiles& files, const AddedTokens& tokens, Vocabulary& vocabulary) {
  const std::set<std::string> named = named_special_tokens(files, vocabulary.algorithm);
  for (const auto& [id, added] : tokens) {
    const Token old = id < vocabulary.tokens.size() ? vocabulary.tokens[id] : Token{};
    const bool known = old.text == added.text;
    if (known && (old.type == TokenType::byte ||
                  (vocabulary.algorithm == Algorithm::unigram && old.type == TokenType::unknown))) {
      continue;
    }
    bool control = added.special.value_or(named.contains(added.text)) || looks_like_marker(added.text) ||
                   (vocabulary.algorithm == Algorithm::byte_level_bpe && !added.text.empty() &&
                    added.text == files.quirks.end_of_turn);
    if (vocabulary.algorithm == Algorithm::piece_bpe && is_parsed_from_replies(added.text)) control = false;
    vocabulary.put(id, {.text = added.text,
                        .score = known && vocabulary.algorithm == Algorithm::unigram ? old.score : kAddedTokenScore,
                        .type = control ? TokenType::control : TokenType::user_defined,
                        .added = true});
  }
  for (Token& token : vocabulary.tokens) {
    if (token.type == TokenType::normal && !token.text.empty() && named.contains(token.text)) {
      token.type = TokenType::control;
    }
  }
}

}  // namespace togguf::families
