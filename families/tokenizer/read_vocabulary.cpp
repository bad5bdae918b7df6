#include "families/tokenizer/read_vocabulary.h"

#include <algorithm>
#include <span>

#include "base/utf8.h"
#include "families/tokenizer/added_tokens.h"
#include "families/tokenizer/merges.h"
#include "families/tokenizer/pre_tokenizer.h"
#include "families/tokenizer/sentencepiece.h"
#include "families/tokenizer/tekken.h"
#include "families/tokenizer/tokenizer_json.h"
#include "families/tokenizer/vocabulary_files.h"
#include "io/os/file.h"
#include "io/store/json_file.h"

namespace togguf::families {
namespace {

std::vector<Json> steps_before_model(const Json& rules) {
  std::vector<Json> steps = steps_of(rules, "normalizer");
  for (const Json& step : steps_of(rules, "pre_tokenizer")) steps.push_back(step);
  return steps;
}

bool adds_space_prefix(const Json& rules) {
  return std::ranges::any_of(steps_before_model(rules), [](const Json& step) {
    if (type_of_step(step) != "Metaspace") return type_of_step(step) == "Prepend";
    return step.get<std::string>("prepend_scheme", "always") != "never" && step.get("add_prefix_space", true);
  });
}

// Reads how a tokenizer.json that was made from a SentencePiece model treats spaces.
void read_space_rules(const Json& rules, Vocabulary& vocabulary) {
  vocabulary.adds_space_prefix = adds_space_prefix(rules);
  const bool unigram = vocabulary.algorithm == Algorithm::unigram;
  for (const Json& step : steps_before_model(rules)) {
    const std::string_view type = type_of_step(step);
    if (type == "Metaspace" || type == "Prepend") continue;
    const Json pattern = step.find("pattern").value_or(Json());
    if (unigram && type == "Precompiled") {
      auto map = decode_base64(step.get<std::string_view>("precompiled_charsmap", ""));
      if (!map) throw step.at("precompiled_charsmap").error("is not base64");
      vocabulary.character_map = *std::move(map);
      check_character_map(vocabulary);
    } else if (unigram &&
               (type == "WhitespaceSplit" || type == "Strip" || pattern.get<std::string>("Regex", "") == " {2,}")) {
      vocabulary.collapses_spaces = true;
    } else if (pattern.get<std::string>("String", "") != " ") {
      // What passes is the swap of spaces for U+2581, and Gemma's split at the spaces that are then gone.
      throw step.error(fmt::format("is a rule that llama.cpp's SentencePiece lacks: {:.300}", step.dump()));
    }
  }
}

// A fine-tune may change tokenizer.json and leave the base model's tokenizer.model beside it.
bool holds_same_pieces(const Vocabulary& model, const Vocabulary& json) {
  if (model.algorithm != Algorithm::sentencepiece || model.tokens.size() > json.tokens.size()) return false;
  for (size_t id = 0; id < json.tokens.size(); ++id) {
    const Token& token = json.tokens[id];
    if (token.added || token.text.empty()) continue;
    if (id >= model.tokens.size()) return false;
    // Gemma's tokenizer.json spells the byte <0x09> as a tab.
    if (model.tokens[id].text != token.text && model.tokens[id].type != TokenType::byte) return false;
  }
  return true;
}

void read_as_sentencepiece(const TokenizerFiles& files, Vocabulary& vocabulary) {
  for (Token& token : vocabulary.tokens) {
    if (token.text.size() == 6 && token.text.starts_with("<0x") && token.text.ends_with('>')) {
      token.type = TokenType::byte;
    }
  }
  const bool keeps_merges = files.quirks.keeps_merges;
  vocabulary.algorithm = keeps_merges ? Algorithm::piece_bpe : Algorithm::sentencepiece;
  const AddedTokens added = read_added_tokens(files, vocabulary);
  add_added_tokens(files, added, vocabulary);

  const Path model_file = files.request.file("tokenizer.model");
  if (!keeps_merges && io::is_present(model_file)) {
    if (Vocabulary model = read_sentencepiece(model_file); holds_same_pieces(model, vocabulary)) {
      vocabulary = std::move(model);
      vocabulary.adds_space_prefix = adds_space_prefix(files.rules);
      return add_added_tokens(files, added, vocabulary);
    }
  }
  read_space_rules(files.rules, vocabulary);
  if (!keeps_merges) score_by_merges(vocabulary);
}

Vocabulary read_with_rules(TokenizerFiles& files, const Path& file) {
  auto [rules, vocabulary] = parse_tokenizer_json(io::read_file(file, io::kMaxJsonBytes), file);
  files.rules = rules;
  const Json model = rules.at("model");
  // Early files name no type.
  const char* implied = model.has("unk_id") ? "Unigram" : model.has("max_input_chars_per_word") ? "WordPiece" : "BPE";
  const auto type = model.get<std::string>("type", implied);
  if (type == "BPE" && model.get("byte_fallback", false) && vocabulary.find("<0x00>")) {
    read_as_sentencepiece(files, vocabulary);
    return std::move(vocabulary);
  }
  if (type == "Unigram") {
    vocabulary.algorithm = Algorithm::unigram;
    read_space_rules(rules, vocabulary);
    const auto unknown = model.get<uint32_t>("unk_id", kMaxTokens);
    if (unknown < vocabulary.tokens.size()) vocabulary.tokens[unknown].type = TokenType::unknown;
  } else if (type == "WordPiece") {
    vocabulary.algorithm = Algorithm::word_piece;
  } else if (type != "BPE" || !model.get<std::string>("end_of_word_suffix", "").empty() ||
             !model.get<std::string>("continuing_subword_prefix", "").empty()) {
    throw model.error(fmt::format("is of a kind that llama.cpp cannot run: {:.300}", model.dump()));
  } else if (vocabulary.merges.empty()) {
    require_no_lost_merges(vocabulary, file);
  } else {
    require_merges_make_tokens(vocabulary, file);
  }
  add_added_tokens(files, read_added_tokens(files, vocabulary), vocabulary);
  return std::move(vocabulary);
}

Vocabulary read_whatever_is_there(TokenizerFiles& files, const Path& json_file) {
  if (io::is_present(json_file)) return read_with_rules(files, json_file);
  const Path tekken_file = files.request.folder / "tekken.json";
  if (!io::is_present(tekken_file)) return read_without_rules(files);
  auto [rules, vocabulary] = read_tekken(io::load_json(tekken_file));
  files.rules = rules;
  add_added_tokens(files, read_added_tokens(files, vocabulary), vocabulary);
  return std::move(vocabulary);
}

// Tekken starts with a thousand special tokens, of which a fine-tune may have renamed some.
bool has_tekken_tokens(const Vocabulary& vocabulary) {
  constexpr size_t kSpecials = 1000;
  const std::span first(vocabulary.tokens.data(), std::min(kSpecials, vocabulary.tokens.size()));
  return first.size() > 3 && first[0].text == "<unk>" && first[1].text == "<s>" &&
         std::ranges::any_of(
             first, [](const Token& token) { return token.text == "[INST]" || token.text.starts_with("<SPECIAL_"); });
}

// Some of Mistral's tokenizer.json files were made with Llama 3's rules. The option of transformers that mends those,
// fix_mistral_regex, is in turn applied to models that are not Mistral's.
void check_tekken_rules(const TokenizerFiles& files, Vocabulary& vocabulary, Notices& notices) {
  const std::string file = vocabulary.file.string();
  if (has_tekken_tokens(vocabulary)) {
    if (vocabulary.pre_tokenizer != "llama-bpe" && vocabulary.pre_tokenizer != "dbrx") return;
    vocabulary.pre_tokenizer = "tekken";
    notices.push_back({"pre-tokenizer-corrected",
                       fmt::format("{} has Mistral's tokens with Llama 3's rules for splitting text; wrote tekken, the "
                                   "rules that the model was trained with",
                                   file)});
  } else if (vocabulary.pre_tokenizer == "tekken" && files.model_type().starts_with("qwen")) {
    notices.push_back(
        {"pre-tokenizer-unusual",
         fmt::format("{} has Mistral's rules for splitting text, as fix_mistral_regex leaves them; unless "
                     "the model was trained so, copy that file from its base",
                     file)});
  }
}

}  // namespace

Vocabulary read_vocabulary(TokenizerFiles& files, Notices& notices) {
  const Path json_file = files.request.folder / "tokenizer.json";
  Vocabulary vocabulary = read_whatever_is_there(files, json_file);

  for (size_t id = 0; id < vocabulary.tokens.size(); ++id) {
    if (!is_utf8(vocabulary.tokens[id].text)) throw InputError(vocabulary.file, "token {} is not UTF-8", id);
  }
  if (vocabulary.algorithm == Algorithm::byte_level_bpe) {
    vocabulary.pre_tokenizer = choose_pre_tokenizer(files, vocabulary.file);
    if (!files.request.pre_tokenizer) check_tekken_rules(files, vocabulary, notices);
    // Many models name GPT-2's class, and have rules of their own only in tokenizer.json.
    if (vocabulary.pre_tokenizer == "gpt-2" && !files.has_rules() && !files.request.pre_tokenizer &&
        !files.quirks.gpt2_rules_are_own) {
      notices.push_back({"pre-tokenizer-assumed",
                         fmt::format("{} is missing, so text is split by GPT-2's rules; if the model has others, copy "
                                     "that file in",
                                     json_file.string())});
    }
  } else if (files.request.pre_tokenizer) {
    throw UsageError(Code{"needless-pre-tokenizer"}, "a pre-tokenizer is for byte-level BPE, which {} is not",
                     vocabulary.file.string());
  }
  if (vocabulary.algorithm == Algorithm::sentencepiece) {
    vocabulary.adds_space_prefix = files.settings.get("add_prefix_space", vocabulary.adds_space_prefix);
    if (!vocabulary.character_map.empty()) {
      notices.push_back({"runtime-differs",
                         fmt::format("{} normalizes Unicode and llama.cpp does not, so some text will get other tokens",
                                     vocabulary.file.string())});
    }
  }
  return vocabulary;
}

}  // namespace togguf::families
