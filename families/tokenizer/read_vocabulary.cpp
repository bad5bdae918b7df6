#include "families/tokenizer/read_vocabulary.h"

#include <algorithm>

#include "families/tokenizer/added_tokens.h"
#include "families/tokenizer/pre_tokenizer.h"
#include "families/tokenizer/sentencepiece.h"
#include "families/tokenizer/tiktoken.h"
#include "families/tokenizer/tokenizer_json.h"
#include "io/failed_download.h"
#include "io/file.h"
#include "io/utf8.h"

namespace togguf::families {
namespace {

std::string read_token_list(const Path& file) {
  io::refuse_failed_download(io::File::open_to_read(file));
  return io::read_text(file, kMaxVocabularyFileBytes);
}

Vocabulary read_sentencepiece(const Path& file) {
  io::refuse_failed_download(io::File::open_to_read(file));
  return parse_sentencepiece(io::read_file(file, kMaxVocabularyFileBytes), file);
}

// XLM-RoBERTa's ids are fairseq's: four special tokens in place of SentencePiece's three, and a mask at the end.
Vocabulary read_fairseq_sentencepiece(const Path& file) {
  Vocabulary vocabulary = read_sentencepiece(file);
  vocabulary.tokens.insert(vocabulary.tokens.begin(), Token{});
  uint32_t id = 0;
  for (const char* text : {"<s>", "<pad>", "</s>"}) vocabulary.put(id++, {.text = text, .type = TokenType::control});
  vocabulary.put(id, {.text = "<unk>", .type = TokenType::unknown});
  vocabulary.put(vocabulary.tokens.size(), {.text = "<mask>", .type = TokenType::control});
  return vocabulary;
}

// Kimi's tokenizer class follows the ranks with 256 special tokens, of which tokenizer_config.json names some.
Vocabulary read_tiktoken(const Path& file, std::optional<uint32_t> rows) {
  Vocabulary vocabulary = parse_tiktoken(read_token_list(file), file);
  const size_t end = std::min<size_t>(vocabulary.tokens.size() + 256, rows.value_or(kMaxTokens));
  for (size_t id = vocabulary.tokens.size(); id < end; ++id) {
    vocabulary.put(id, {.text = fmt::format("<|reserved_token_{}|>", id), .type = TokenType::control});
  }
  return vocabulary;
}

Vocabulary read_vocab_and_merges(const Path& folder) {
  Vocabulary vocabulary;
  vocabulary.file = folder / "merges.txt";
  const std::string merges = read_token_list(vocabulary.file);
  for (std::string_view rest = merges; !rest.empty();) {
    const std::string_view line = take_line(rest);
    if (line.empty() || line.starts_with("#version")) continue;
    if (std::ranges::count(line, ' ') != 1) throw InputError(vocabulary.file, "\"{:.60}\" is not two tokens", line);
    vocabulary.add_merge(line.substr(0, line.find(' ')), line.substr(line.find(' ') + 1));
  }
  vocabulary.file = folder / "vocab.json";
  const io::Json ids = io::Json::load(vocabulary.file);
  for (const auto& [text, id] : ids.members()) vocabulary.put(id.as<uint32_t>(), {.text = std::string(text)});
  return vocabulary;
}

Vocabulary read_vocab_lines(const Path& file) {
  Vocabulary vocabulary;
  vocabulary.file = file;
  vocabulary.algorithm = Algorithm::word_piece;
  const std::string lines = read_token_list(file);
  for (std::string_view rest = lines; !rest.empty();) {
    vocabulary.put(vocabulary.tokens.size(), {.text = std::string(take_line(rest))});
  }
  return vocabulary;
}

// llama.cpp's WordPiece always lowers case, strips accents, and splits as BERT does.
void require_uncased_bert(const TokenizerFiles& files, const Path& file) {
  io::Json normalizer;
  if (files.has_rules()) {
    const auto normalizers = steps_of(files.rules, "normalizer");
    const auto splitters = steps_of(files.rules, "pre_tokenizer");
    if (normalizers.size() != 1 || type_of_step(normalizers[0]) != "BertNormalizer" || splitters.size() != 1 ||
        type_of_step(splitters[0]) != "BertPreTokenizer" || !normalizers[0].get("handle_chinese_chars", true) ||
        files.rules.at("model").get<std::string>("continuing_subword_prefix", "##") != "##") {
      throw InputError(file, "is a WordPiece tokenizer with other rules than BERT's, the only ones in llama.cpp");
    }
    normalizer = normalizers[0];
  }
  if (!files.settings.get("do_lower_case", normalizer.get("lowercase", true)) ||
      !files.settings.get("strip_accents", normalizer.get("strip_accents", true))) {
    throw InputError(file,
                     "is a cased WordPiece tokenizer, but llama.cpp always lowers case and strips accents, so its "
                     "token ids would be wrong; use an uncased model");
  }
}

// Reads how a tokenizer.json that was made from a SentencePiece model treats spaces.
void read_space_rules(const io::Json& rules, Vocabulary& vocabulary) {
  std::vector<io::Json> steps = steps_of(rules, "normalizer");
  for (const io::Json& step : steps_of(rules, "pre_tokenizer")) steps.push_back(step);
  const bool unigram = vocabulary.algorithm == Algorithm::unigram;
  for (const io::Json& step : steps) {
    const std::string_view type = type_of_step(step);
    const io::Json pattern = step.find("pattern").value_or(io::Json());
    if (type == "Metaspace") {
      vocabulary.adds_space_prefix |=
          step.get<std::string>("prepend_scheme", "always") != "never" && step.get("add_prefix_space", true);
    } else if (type == "Prepend") {
      vocabulary.adds_space_prefix = true;
    } else if (unigram && type == "Precompiled") {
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
  const bool keeps_merges = files.architecture.starts_with("gemma4");
  vocabulary.algorithm = keeps_merges ? Algorithm::piece_bpe : Algorithm::sentencepiece;
  add_added_tokens(files, vocabulary);

  const Path model_file = files.request.folder / "tokenizer.model";
  if (!keeps_merges && is_present(model_file)) {
    if (Vocabulary model = read_sentencepiece(model_file); holds_same_pieces(model, vocabulary)) {
      vocabulary = std::move(model);
      return add_added_tokens(files, vocabulary);
    }
  }
  read_space_rules(files.rules, vocabulary);
  if (!keeps_merges) score_by_merges(vocabulary);
}

Vocabulary read_with_rules(TokenizerFiles& files, const Path& file) {
  auto [rules, vocabulary] = parse_tokenizer_json(io::read_file(file, io::kMaxJsonBytes), file);
  files.rules = rules;
  const io::Json model = rules.at("model");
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
  }
  add_added_tokens(files, vocabulary);
  return std::move(vocabulary);
}

Vocabulary read_without_rules(const TokenizerFiles& files) {
  const Path& folder = files.request.folder;
  if (is_present(folder / "tiktoken.model")) {
    return read_tiktoken(folder / "tiktoken.model", files.request.vocabulary_size);
  }
  if (is_present(folder / "tokenizer.model")) return read_sentencepiece(folder / "tokenizer.model");
  if (is_present(folder / "sentencepiece.bpe.model")) {
    return read_fairseq_sentencepiece(folder / "sentencepiece.bpe.model");
  }
  if (is_present(folder / "vocab.json")) return read_vocab_and_merges(folder);
  if (is_present(folder / "vocab.txt")) return read_vocab_lines(folder / "vocab.txt");
  throw InputError(folder / "tokenizer.json",
                   "is missing, and so are tokenizer.model, tiktoken.model, vocab.json and vocab.txt; copy the "
                   "tokenizer's files from the model's repository, or from its base model's");
}

}  // namespace

Vocabulary read_vocabulary(TokenizerFiles& files, Notices& notices) {
  const Path json_file = files.request.folder / "tokenizer.json";
  Vocabulary vocabulary = is_present(json_file) ? read_with_rules(files, json_file) : read_without_rules(files);
  if (!files.has_rules()) add_added_tokens(files, vocabulary);

  for (size_t id = 0; id < vocabulary.tokens.size(); ++id) {
    if (!is_utf8(vocabulary.tokens[id].text)) throw InputError(vocabulary.file, "token {} is not UTF-8", id);
  }
  if (vocabulary.algorithm == Algorithm::byte_level_bpe) {
    vocabulary.pre_tokenizer = choose_pre_tokenizer(files, vocabulary.file);
    // Many models name GPT-2's class, and have rules of their own only in tokenizer.json.
    if (vocabulary.pre_tokenizer == "gpt-2" && !files.has_rules() && !files.request.pre_tokenizer &&
        files.architecture != "gpt2" && files.architecture != "bert") {
      notices.push_back(
          fmt::format("{} is missing, so text is split by GPT-2's rules; if the model has others, copy "
                      "that file in or give --pre-tokenizer NAME",
                      json_file.string()));
    }
  } else if (files.request.pre_tokenizer) {
    throw UsageError("--pre-tokenizer is for byte-level BPE, which {} is not", vocabulary.file.string());
  }
  if (vocabulary.algorithm == Algorithm::word_piece) require_uncased_bert(files, vocabulary.file);
  if (vocabulary.algorithm == Algorithm::sentencepiece) {
    vocabulary.adds_space_prefix = files.settings.get("add_prefix_space", vocabulary.adds_space_prefix);
    if (!vocabulary.character_map.empty()) {
      notices.push_back(fmt::format("{} normalizes Unicode and llama.cpp does not, so some text will get other tokens",
                                    vocabulary.file.string()));
    }
  }
  return vocabulary;
}

}  // namespace togguf::families
