#include "families/tokenizer/word_piece.h"

#include "families/tokenizer/tokenizer_json.h"

namespace togguf::families {
namespace {

constexpr std::string_view kLowercaseKey = "tokenizer.ggml.normalizer.lowercase";
constexpr std::string_view kStripAccentsKey = "tokenizer.ggml.normalizer.strip_accents";

}  // namespace

void add_word_piece_rules(const TokenizerFiles& files, const Path& file, Metadata& keys) {
  Json normalizer;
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
  if (!files.settings.get("tokenize_chinese_chars", true)) {
    throw files.settings.at("tokenize_chinese_chars").error("is false, but llama.cpp always parts Chinese characters");
  }
  const bool lowers = files.settings.get("do_lower_case", normalizer.get("lowercase", true));
  const bool strips = files.settings.get("strip_accents", normalizer.get("strip_accents", lowers));
  if (lowers && strips) return;
  keys.set(kLowercaseKey, lowers);
  keys.set(kStripAccentsKey, strips);
}

bool has_word_piece_rules(const Metadata& metadata) {
  return metadata.number(kLowercaseKey) == 0 || metadata.number(kStripAccentsKey) == 0;
}

}  // namespace togguf::families
