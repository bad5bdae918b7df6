#include "families/tokenizer/sentencepiece.h"

#include <cmath>
#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <unordered_map>

#include "base/text.h"

namespace togguf::families {
namespace {

// The field numbers are those of sentencepiece_model.proto.
constexpr uint32_t proto_number(uint32_t field) { return tag_and_type(field, protozero::pbf_wire_type::varint); }
constexpr uint32_t proto_float(uint32_t field) { return tag_and_type(field, protozero::pbf_wire_type::fixed32); }
constexpr uint32_t proto_bytes(uint32_t field) {
  return tag_and_type(field, protozero::pbf_wire_type::length_delimited);
}

void read_piece(protozero::pbf_reader piece, Vocabulary& vocabulary) {
  Token token;
  while (piece.next()) {
    switch (piece.tag_and_type()) {
      case proto_bytes(1):
        token.text = piece.get_string();
        break;
      case proto_float(2):
        token.score = piece.get_float();
        break;
      case proto_number(3):
        token.type = static_cast<TokenType>(piece.get_enum());
        break;
      default:
        piece.skip();
    }
  }
  const size_t id = vocabulary.tokens.size();
  if (token.text.empty() || std::isnan(token.score) || token.type < TokenType::normal || token.type > TokenType::byte) {
    throw InputError(vocabulary.file, "piece {} lacks a text, a score or a known type", id);
  }
  vocabulary.put(id, std::move(token));
}

void read_trainer_spec(protozero::pbf_reader spec, Vocabulary& vocabulary) {
  constexpr int kUnigram = 1;
  constexpr int kBpe = 2;
  while (spec.next(3, protozero::pbf_wire_type::varint)) {
    const int model_type = spec.get_enum();
    if (model_type != kUnigram && model_type != kBpe) {
      throw InputError(vocabulary.file, "has model type {}, but llama.cpp runs only Unigram and BPE", model_type);
    }
    vocabulary.algorithm = model_type == kBpe ? Algorithm::sentencepiece : Algorithm::unigram;
  }
}

void read_normalizer_spec(protozero::pbf_reader spec, Vocabulary& vocabulary) {
  while (spec.next()) {
    switch (spec.tag_and_type()) {
      case proto_bytes(2):
        vocabulary.character_map = spec.get_string();
        break;
      case proto_number(3):
        vocabulary.adds_space_prefix = spec.get_uint64() != 0;
        break;
      case proto_number(4):
        vocabulary.collapses_spaces = spec.get_uint64() != 0;
        break;
      default:
        spec.skip();
    }
  }
}

}  // namespace

Vocabulary parse_sentencepiece(std::string_view bytes, const Path& origin) {
  Vocabulary vocabulary;
  vocabulary.file = origin;
  vocabulary.algorithm = Algorithm::unigram;
  vocabulary.adds_space_prefix = vocabulary.collapses_spaces = true;
  // The specs follow the pieces, so a file that was cut between two pieces lacks them.
  bool whole = false;
  try {
    for (protozero::pbf_reader model(bytes.data(), bytes.size()); model.next();) {
      switch (model.tag_and_type()) {
        case proto_bytes(1):
          read_piece(model.get_message(), vocabulary);
          break;
        case proto_bytes(2):
          read_trainer_spec(model.get_message(), vocabulary);
          break;
        case proto_bytes(3):
          read_normalizer_spec(model.get_message(), vocabulary);
          whole = true;
          break;
        default:
          model.skip();
      }
    }
  } catch (const protozero::exception&) {
    whole = false;
  }
  if (!whole || vocabulary.tokens.empty()) {
    throw InputError(origin, "is not a whole SentencePiece model; download it again");
  }
  check_character_map(vocabulary);
  return vocabulary;
}

void score_by_merges(Vocabulary& vocabulary) {
  std::unordered_map<std::string_view, Token*> unscored(vocabulary.tokens.size());
  for (Token& token : vocabulary.tokens) {
    if (token.type == TokenType::normal && !token.added) unscored.emplace(token.text, &token);
  }
  // SentencePiece counts down from zero: merged pieces in order, then the single characters.
  float rank = 0;
  const auto score = [&](std::string_view text) {
    if (const auto node = unscored.extract(text)) node.mapped()->score = -rank++;
  };
  for (const std::string& merge : vocabulary.merges) score(replace_all(merge, " ", ""));
  for (const Token& token : vocabulary.tokens) score(token.text);
  vocabulary.merges = {};
}

void check_character_map(const Vocabulary& vocabulary) {
  const std::string& map = vocabulary.character_map;
  if (map.empty()) return;
  uint32_t trie_bytes = 0;
  std::memcpy(&trie_bytes, map.data(), std::min(map.size(), sizeof trie_bytes));
  if (trie_bytes + sizeof trie_bytes >= map.size()) {
    throw InputError(vocabulary.file, "its precompiled_charsmap is cut short");
  }
}

}  // namespace togguf::families
