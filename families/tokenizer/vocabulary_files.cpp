#include "families/tokenizer/vocabulary_files.h"

#include <algorithm>

#include "families/tokenizer/added_tokens.h"
#include "families/tokenizer/merges.h"
#include "families/tokenizer/sentencepiece.h"
#include "families/tokenizer/tiktoken.h"
#include "io/store/failed_download.h"
#include "io/store/json_file.h"

namespace togguf::families {
namespace {

// Nothing marks the end of such a list, so each reader looks for a cut in its own way.
std::string read_token_list(const Path& file) {
  std::string text = io::read_downloaded_text(file, kMaxVocabularyFileBytes);
  if (text.empty()) throw InputError(file, "is empty; download it again");
  return text;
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

// T5's class follows the pieces with sentinels, which count down to <extra_id_0>. mT5 has them among its pieces.
Vocabulary read_t5_sentencepiece(const Path& file, const TokenizerFiles& files) {
  Vocabulary vocabulary = read_sentencepiece(file);
  if (vocabulary.find("<extra_id_0>") || vocabulary.find("▁<extra_id_0>")) return vocabulary;
  for (auto left = files.settings.get<uint32_t>("extra_ids", 100); left > 0; --left) {
    vocabulary.put(vocabulary.tokens.size(),
                   {.text = fmt::format("<extra_id_{}>", left - 1), .type = TokenType::control, .added = true});
  }
  return vocabulary;
}

// Kimi's tokenizer class follows the ranks with 256 special tokens, of which tokenizer_config.json names some.
Vocabulary read_tiktoken(const Path& file, const TokenizerFiles& files) {
  Vocabulary vocabulary = parse_tiktoken(read_token_list(file), file);
  const size_t ranks = vocabulary.tokens.size();
  const size_t rows = files.request.vocabulary_size.value_or(kMaxTokens);
  const AddedTokens added = read_added_tokens(files, vocabulary);
  if (!added.empty() && added.begin()->first > ranks && ranks + 256 < rows) {
    throw InputError(file, "has {} ranks, but the special tokens that follow them start at {}; download it again",
                     ranks, added.begin()->first);
  }
  for (size_t id = ranks; id < std::min(ranks + 256, rows); ++id) {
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
  const Json ids = io::load_json(vocabulary.file);
  for (const auto& [text, id] : ids.members()) vocabulary.put(id.as<uint32_t>(), {.text = std::string(text)});
  require_merges_make_tokens(vocabulary, folder / "merges.txt");
  require_no_lost_merges(vocabulary, folder / "merges.txt");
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

Vocabulary read_first_vocabulary(const TokenizerFiles& files) {
  const Path& folder = files.request.folder;
  if (io::is_present(folder / "tiktoken.model")) {
    return read_tiktoken(folder / "tiktoken.model", files);
  }
  // Mistral puts the version of its chat format after the name.
  for (const std::string_view version : {"", ".v7m1", ".v7", ".v3", ".v2", ".v1"}) {
    const Path file = folder / fmt::format("tokenizer.model{}", version);
    if (io::is_present(file)) return read_sentencepiece(file);
  }
  if (io::is_present(folder / "spiece.model") && files.model_type().ends_with("t5")) {
    return read_t5_sentencepiece(folder / "spiece.model", files);
  }
  if (io::is_present(folder / "sentencepiece.bpe.model")) {
    if (files.model_type() == "camembert" || files.tokenizer_class().starts_with("Camembert")) {
      throw InputError(folder / "tokenizer.json", "is missing, and only it has CamemBERT's token ids; copy it in");
    }
    return read_fairseq_sentencepiece(folder / "sentencepiece.bpe.model");
  }
  if (io::is_present(folder / "vocab.json")) return read_vocab_and_merges(folder);
  if (io::is_present(folder / "vocab.txt")) return read_vocab_lines(folder / "vocab.txt");
  throw InputError(
      folder / "tokenizer.json",
      "is missing, and so are tokenizer.model, tekken.json, tiktoken.model, vocab.json and vocab.txt; copy the "
      "tokenizer's files from the model's repository, or from its base model's");
}

}  // namespace

Vocabulary read_sentencepiece(const Path& file) {
  const std::string bytes = io::read_file(file, kMaxVocabularyFileBytes);
  io::refuse_failed_download(bytes, file);
  return parse_sentencepiece(bytes, file);
}

Vocabulary read_without_rules(const TokenizerFiles& files) {
  Vocabulary vocabulary = read_first_vocabulary(files);
  add_added_tokens(files, read_added_tokens(files, vocabulary), vocabulary);
  return vocabulary;
}

}  // namespace togguf::families
