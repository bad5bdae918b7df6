#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace togguf::families {

inline constexpr uint32_t kMaxTokens = 1U << 21;
inline constexpr uint32_t kMaxMerges = 1U << 23;
inline constexpr size_t kMaxTokenBytes = 4096;
// For every tokenizer file that is not JSON.
inline constexpr uint64_t kMaxVocabularyFileBytes = uint64_t{64} << 20;

// The numbers are GGUF's and SentencePiece's.
enum class TokenType : int32_t { normal = 1, unknown, control, user_defined, unused, byte };

struct Token {
  std::string text;  // empty where no token has this id
  float score = 0;
  TokenType type = TokenType::normal;
  bool added = false;  // matched whole, before the text is split
};

// How a runtime cuts text into tokens.
enum class Algorithm {
  byte_level_bpe,  // ranked merges of bytes
  piece_bpe,       // ranked merges of characters, with U+2581 for a space
  sentencepiece,   // the same, ranked by the merged token's score
  word_piece,
  unigram,
};

struct Vocabulary {
  Path file;
  Algorithm algorithm = Algorithm::byte_level_bpe;
  std::vector<Token> tokens;        // by id
  std::vector<std::string> merges;  // "LEFT RIGHT", best first
  std::string pre_tokenizer = "default";
  bool adds_space_prefix = false;
  bool collapses_spaces = false;
  std::string character_map;  // SentencePiece's compiled normalizer

  // These two enforce the limits.
  void put(uint64_t id, Token token);
  void add_merge(std::string_view left, std::string_view right);

  // Prefers an added token to an ordinary one of the same text, as Hugging Face does.
  std::optional<uint32_t> find(std::string_view text) const;
};

// U+2581, which stands for a space in SentencePiece.
inline constexpr std::string_view kSpaceMark = "▁";

// Takes the first line off `text`, and returns it without white space at its ends.
std::string_view take_line(std::string_view& text);

// Nothing if `text` is not padded base64.
std::optional<std::string> decode_base64(std::string_view text);

}  // namespace togguf::families
