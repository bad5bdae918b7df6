#include "families/tokenizer/tokenizer.h"

#include <algorithm>
#include <unordered_map>

#include "base/text.h"
#include "families/tokenizer/chat_templates.h"
#include "families/tokenizer/read_vocabulary.h"
#include "families/tokenizer/special_tokens.h"
#include "families/tokenizer/word_piece.h"
#include "io/os/file.h"
#include "io/os/input_log.h"
#include "io/store/json_file.h"

namespace togguf::families {
namespace {

// Publishers pad an embedding to a multiple of 128, or by a few percent.
void check_padding(const Vocabulary& vocabulary, size_t rows, Notices& notices) {
  const size_t count = vocabulary.tokens.size();
  if (count + 128 >= rows) return;
  const bool is_far = count < rows - rows / 8;
  const std::string problem = fmt::format("has only {} tokens for the {} rows of the model's embedding", count, rows);
  if (vocabulary.file.filename() == "vocab.txt") {
    if (is_far) throw InputError(vocabulary.file, "{}, so it is cut short; download it again", problem);
    notices.push_back({"small-vocabulary", fmt::format("{} {}; is it cut short?", vocabulary.file.string(), problem)});
  } else if (is_far) {
    notices.push_back({"small-vocabulary",
                       fmt::format("{} {}; is it another model's tokenizer?", vocabulary.file.string(), problem)});
  }
}

// llama.cpp takes the embedding's shape from the count of tokens.
void fit_to_embedding(const TokenizerFiles& files, Vocabulary& vocabulary, Notices& notices) {
  std::vector<Token>& tokens = vocabulary.tokens;
  const auto declared = files.config_value("vocab_size");
  const size_t rows = files.request.vocabulary_size ? *files.request.vocabulary_size
                      : declared                    ? declared->as<uint32_t>()
                                                    : tokens.size();
  if (rows > kMaxTokens) {
    throw InputError(files.request.config.file(), "vocab_size {} is past the limit of {} tokens", rows, kMaxTokens);
  }
  std::vector<std::string> dropped;
  for (size_t id = rows; id < tokens.size(); ++id) {
    if (tokens[id].text.empty()) continue;
    if (tokens[id].type == TokenType::normal) {
      throw InputError(vocabulary.file,
                       "has {} tokens, but the model's embedding has only {} rows (vocab_size); is it another "
                       "model's tokenizer?",
                       tokens.size(), rows);
    }
    dropped.push_back(tokens[id].text);
  }
  if (!dropped.empty()) {
    notices.push_back({"added-tokens-left-out",
                       fmt::format("the embedding has {} rows, so the added tokens past them are left out: {:.200}",
                                   rows, join(dropped))});
  }
  check_padding(vocabulary, rows, notices);
  tokens.resize(rows);
}

void respell_for_runtime(Vocabulary& vocabulary) {
  for (Token& token : vocabulary.tokens) {
    if (vocabulary.algorithm == Algorithm::word_piece) {
      // llama.cpp marks the pieces that start a word, where BERT marks those that continue one.
      if (token.type != TokenType::normal || token.text.empty()) continue;
      token.text = token.text.starts_with("##") ? token.text.substr(2) : std::string(kSpaceMark) + token.text;
    } else if (vocabulary.algorithm != Algorithm::byte_level_bpe && token.added &&
               token.type == TokenType::user_defined) {
      // These are matched before spaces are marked.
      token.text = replace_all(token.text, kSpaceMark, " ");
    }
  }
}

// llama.cpp aborts on two tokens of one text, so the one that Hugging Face would never give becomes a gap.
void clear_duplicates(Vocabulary& vocabulary) {
  std::vector<Token>& tokens = vocabulary.tokens;
  std::vector<Token*> shadowed;
  std::unordered_map<std::string_view, Token*> by_text(tokens.size());
  for (Token& token : tokens) {
    const auto [entry, is_new] = by_text.emplace(token.text, &token);
    // Of two lines of a vocab.txt, the later counts.
    const bool wins = token.added || (vocabulary.algorithm == Algorithm::word_piece && !entry->second->added);
    if (!is_new) shadowed.push_back(wins ? std::exchange(entry->second, &token) : &token);
  }
  for (Token* token : shadowed) token->text.clear();
}

void fill_gaps(Vocabulary& vocabulary) {
  constexpr float kGapScore = -10000;
  // A vocabulary that went through a GGUF may already hold such names, under other ids.
  std::vector<std::string> taken;
  for (const Token& token : vocabulary.tokens) {
    if (token.text.find("[PAD") != std::string::npos) taken.push_back(token.text);
  }
  std::ranges::sort(taken);
  const std::string_view prefix = vocabulary.algorithm == Algorithm::word_piece ? kSpaceMark : "";
  for (size_t id = 0; id < vocabulary.tokens.size(); ++id) {
    if (!vocabulary.tokens[id].text.empty()) continue;
    std::string name = fmt::format("{}[PAD{}]", prefix, id);
    while (std::ranges::binary_search(taken, name)) name += '_';
    vocabulary.tokens[id] = {.text = std::move(name), .score = kGapScore, .type = TokenType::unused};
  }
}

template <typename Item, typename Field>
std::vector<Item> column_of(const std::vector<Token>& tokens, Field Token::* field) {
  std::vector<Item> items;
  items.reserve(tokens.size());
  for (const Token& token : tokens) items.push_back(static_cast<Item>(token.*field));
  return items;
}

const char* runtime_name(Algorithm algorithm) {
  switch (algorithm) {
    case Algorithm::byte_level_bpe:
      return "gpt2";
    case Algorithm::piece_bpe:
      return "gemma4";
    case Algorithm::sentencepiece:
      return "llama";
    case Algorithm::word_piece:
      return "bert";
    case Algorithm::unigram:
      return "t5";
  }
  return "";
}

void add_vocabulary(const TokenizerFiles& files, const Vocabulary& vocabulary, Metadata& keys) {
  using enum Algorithm;
  const Algorithm algorithm = vocabulary.algorithm;
  keys.set("tokenizer.ggml.model", runtime_name(algorithm));
  keys.set("tokenizer.ggml.pre", algorithm == piece_bpe ? "gemma4" : vocabulary.pre_tokenizer);
  keys.set("tokenizer.ggml.tokens", column_of<std::string_view>(vocabulary.tokens, &Token::text));
  keys.set("tokenizer.ggml.token_type", column_of<int32_t>(vocabulary.tokens, &Token::type));
  if (algorithm == byte_level_bpe || algorithm == piece_bpe) keys.set("tokenizer.ggml.merges", vocabulary.merges);
  if (algorithm != byte_level_bpe && algorithm != word_piece) {
    keys.set("tokenizer.ggml.scores", column_of<float>(vocabulary.tokens, &Token::score));
  }
  keys.set("tokenizer.ggml.add_space_prefix", vocabulary.adds_space_prefix);
  if (algorithm == unigram) {
    keys.set("tokenizer.ggml.remove_extra_whitespaces", vocabulary.collapses_spaces);
    if (const std::string& map = vocabulary.character_map; !map.empty()) {
      keys.set("tokenizer.ggml.precompiled_charsmap", Value(ValueType::u8, map.size(), map));
    }
  }
  if (algorithm == word_piece) add_word_piece_rules(files, vocabulary.file, keys);
  if (files.quirks.like_bert) {
    keys.set("tokenizer.ggml.token_type_count", files.request.config.get<uint32_t>("type_vocab_size", 2));
  }
}

// A model that was saved without its head has got a notice, if nothing says how to pool it.
bool generates_text(const Metadata& metadata, const Notices& notices) {
  const Architecture& architecture = architecture_of(metadata);
  // An encoder-decoder model's prompt goes to its encoder, and ends as it did in training.
  if (metadata.has(metadata.architecture() + ".decoder_start_token_id")) return false;
  return architecture.has_logits && !architecture.tokenizer.like_bert && count_or_zero(metadata, "pooling_type") == 0 &&
         metadata.number(metadata.architecture() + ".attention.causal") != 0 &&
         std::ranges::count(notices, "pooling-unknown", &Notice::code) == 0;
}

// Nothing else shows that these small files were left behind.
void notice_missing_settings(const TokenizerFiles& files, const Vocabulary& vocabulary, const Metadata& keys,
                             Notices& notices) {
  const Path& folder = files.request.folder;
  if (!io::is_present(files.request.file("tokenizer_config.json"))) {
    notices.push_back(
        {"tokenizer-file-missing", fmt::format("{} has no tokenizer_config.json, so special tokens or the chat "
                                               "template may be lost; copy it in if the model has one",
                                               folder.string())});
    return;
  }
  if (keys.has("tokenizer.chat_template")) return;
  constexpr std::string_view kEndsOfTurn[] = {"<|im_end|>",    "<|eot_id|>", "<|eot|>",
                                              "<end_of_turn>", "<|end|>",    "<|return|>"};
  const auto end = static_cast<size_t>(keys.number("tokenizer.ggml.eos_token_id").value_or(kMaxTokens));
  if (end < vocabulary.tokens.size() && std::ranges::count(kEndsOfTurn, vocabulary.tokens[end].text) > 0) {
    notices.push_back({"tokenizer-file-missing", fmt::format("{} has no chat template, though it ends its texts with "
                                                             "{} as a chat model does; is chat_template.jinja missing?",
                                                             folder.string(), vocabulary.tokens[end].text)});
  }
}

}  // namespace

void TokenizerRequest::put_first(const Path& adapter) {
  if (search_folders.empty()) search_folders = {folder};
  search_folders.insert(search_folders.begin(), adapter);
  for (const char* name : {"tokenizer.json", "tokenizer.model", "tekken.json", "tiktoken.model", "vocab.json",
                           "vocab.txt", "sentencepiece.bpe.model", "spiece.model"}) {
    if (io::is_present(adapter / name)) folder = adapter;
  }
}

Path TokenizerRequest::file(std::string_view name) const {
  for (const Path& each : search_folders) {
    if (io::is_present(each / name)) return each / name;
  }
  return folder / name;
}

struct PendingTokenizer::Reading {
  TokenizerFiles files;
  Vocabulary vocabulary;
  Notices notices;
  std::set<Path> paths;
};

PendingTokenizer::PendingTokenizer(TokenizerRequest request, std::optional<std::string_view> architecture)
    : request_(std::move(request)) {
  // The other layouts need the vocabulary's size.
  if (!architecture || !io::is_present(request_.folder / "tokenizer.json")) return;
  Metadata metadata;
  metadata.set("general.architecture", *architecture);
  early_ = std::async(read, request_, std::move(metadata));
}

PendingTokenizer::~PendingTokenizer() = default;

std::unique_ptr<PendingTokenizer::Reading> PendingTokenizer::read(const TokenizerRequest& request,
                                                                  const Metadata& metadata) {
  const io::InputLog inputs;
  const auto load = [&](const char* name) { return io::load_json_if_present(request.file(name)); };
  // transformers 5 saves no map, and the base's would undo an adapter's settings.
  const Path special_map = request.file("tokenizer_config.json").replace_filename("special_tokens_map.json");
  TokenizerFiles files = {.request = request,
                          .quirks = architecture_of(metadata).tokenizer,
                          .settings = load("tokenizer_config.json"),
                          .special_map = io::load_json_if_present(special_map),
                          .generation = load("generation_config.json"),
                          .rules = {}};
  Notices notices;
  Vocabulary vocabulary = read_vocabulary(files, notices);
  return std::make_unique<Reading>(
      Reading{std::move(files), std::move(vocabulary), std::move(notices), inputs.paths()});
}

void PendingTokenizer::add(std::optional<uint32_t> vocabulary_size, Metadata& metadata, Notices& notices) {
  request_.vocabulary_size = vocabulary_size;
  const std::unique_ptr<Reading> reading = early_.valid() ? early_.get() : read(request_, metadata);
  for (const Path& path : reading->paths) io::InputLog::note(path);
  notices.insert(notices.end(), reading->notices.begin(), reading->notices.end());
  TokenizerFiles& files = reading->files;
  Vocabulary& vocabulary = reading->vocabulary;
  files.request.vocabulary_size = vocabulary_size;
  files.generates = generates_text(metadata, notices);
  fit_to_embedding(files, vocabulary, notices);

  Metadata keys;
  add_special_tokens(files, vocabulary, keys, notices);
  add_chat_templates(files, keys, notices);
  notice_missing_settings(files, vocabulary, keys, notices);
  respell_for_runtime(vocabulary);
  clear_duplicates(vocabulary);
  fill_gaps(vocabulary);
  add_vocabulary(files, vocabulary, keys);
  metadata.fill_from(keys);
}

void add_tokenizer(const TokenizerRequest& request, Metadata& metadata, Notices& notices) {
  PendingTokenizer(request, std::nullopt).add(request.vocabulary_size, metadata, notices);
}

}  // namespace togguf::families
