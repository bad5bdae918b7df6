#include "families/tokenizer/tiktoken.h"

#include <algorithm>
#include <bit>

#include "base/text.h"

namespace togguf::families {
namespace {

// Finding a token's merge takes time in the square of its length.
constexpr size_t kMaxTiktokenBytes = 1024;

// Most look-ups miss. An open table settles those within one cache line, where std::unordered_map chases pointers.
class RankIndex {
 public:
  explicit RankIndex(const Vocabulary& vocabulary)
      : tokens_(vocabulary.tokens), slots_(std::bit_ceil(2 * vocabulary.tokens.size())) {
    for (uint32_t rank = 0; rank < tokens_.size(); ++rank) {
      if (tokens_[rank].text.empty()) continue;
      Slot& slot = slot_of(tokens_[rank].text);
      if (slot.rank != kMaxTokens)
        throw InputError(vocabulary.file, "ranks {} and {} are the same token", slot.rank, rank);
      slot = {hash_of(tokens_[rank].text), rank};
    }
  }

  // kMaxTokens if there is no such token.
  uint32_t find(std::string_view bytes) { return slot_of(bytes).rank; }

 private:
  struct Slot {
    uint32_t hash = 0;
    uint32_t rank = kMaxTokens;
  };

  static uint32_t hash_of(std::string_view bytes) { return std::hash<std::string_view>()(bytes); }

  Slot& slot_of(std::string_view bytes) {
    const uint32_t hash = hash_of(bytes);
    for (size_t at = hash;; ++at) {
      Slot& slot = slots_[at & (slots_.size() - 1)];
      if (slot.rank == kMaxTokens || (slot.hash == hash && tokens_[slot.rank].text == bytes)) return slot;
    }
  }

  const std::vector<Token>& tokens_;
  std::vector<Slot> slots_;
};

// tiktoken joins the neighbours whose union has the lowest rank. Replaying that on a token's own bytes, with only the
// ranks below its own, leaves the two parts that its merge joins.
class MergeFinder {
 public:
  explicit MergeFinder(const Vocabulary& vocabulary) : ranks_(vocabulary) {}

  // The length of the left part; nothing if the token is no union of two earlier ones.
  std::optional<size_t> split(std::string_view token, uint32_t rank) {
    parts_.clear();
    for (uint32_t start = 0; start < token.size(); ++start) parts_.push_back({start, kMaxTokens});
    for (size_t part = 0; part < parts_.size(); ++part) rank_union(token, part);
    while (parts_.size() > 2) {
      const auto best = std::ranges::min_element(parts_, {}, &Part::union_rank);
      if (best->union_rank >= rank) break;
      const size_t part = best - parts_.begin();
      parts_.erase(best + 1);
      rank_union(token, part);
      if (part > 0) rank_union(token, part - 1);
    }
    return parts_.size() == 2 ? std::optional<size_t>(parts_[1].start) : std::nullopt;
  }

 private:
  struct Part {
    uint32_t start;
    uint32_t union_rank;  // of this part and the next together
  };

  void rank_union(std::string_view token, size_t part) {
    parts_[part].union_rank = kMaxTokens;
    if (part + 1 == parts_.size() || parts_.size() == 2) return;
    const size_t end = part + 2 < parts_.size() ? parts_[part + 2].start : token.size();
    parts_[part].union_rank = ranks_.find(token.substr(parts_[part].start, end - parts_[part].start));
  }

  RankIndex ranks_;
  std::vector<Part> parts_;
};

void read_ranked_token(std::string_view line, size_t line_number, Vocabulary& vocabulary) {
  const size_t space = std::min(line.find(' '), line.size() - 1);
  std::optional<std::string> bytes = decode_base64(line.substr(0, space));
  const auto parsed_rank = parse_whole_number(line.substr(space + 1));
  if (!bytes || bytes->empty() || !parsed_rank) {
    throw InputError(vocabulary.file, "line {} is not a base64 token and its rank; download the file again",
                     line_number);
  }
  const uint64_t rank = *parsed_rank;
  if (bytes->size() > kMaxTiktokenBytes) {
    throw InputError(vocabulary.file, "token {} is longer than the limit of {} bytes", rank, kMaxTiktokenBytes);
  }
  if (rank < vocabulary.tokens.size() && !vocabulary.tokens[rank].text.empty()) {
    throw InputError(vocabulary.file, "line {} repeats rank {}", line_number, rank);
  }
  vocabulary.put(rank, {.text = *std::move(bytes)});
}

}  // namespace

std::string byte_level_text(std::string_view bytes) {
  std::string text;
  for (const char letter : bytes) {
    // Invisible bytes take the code points from 256 on, in order: 0 to 32, then 127 to 160, then 173.
    unsigned code = static_cast<unsigned char>(letter);
    if (code <= 32) {
      code += 256;
    } else if (code >= 127 && code <= 160) {
      code += 289 - 127;
    } else if (code == 173) {
      code = 323;
    }
    if (code >= 128) text += static_cast<char>(0xC0 | code >> 6);
    text += static_cast<char>(code >= 128 ? 0x80 | (code & 0x3F) : code);
  }
  return text;
}

Vocabulary parse_tiktoken(std::string_view text, const Path& origin) {
  Vocabulary vocabulary;
  vocabulary.file = origin;
  for (size_t line_number = 1; !text.empty(); ++line_number) {
    if (const std::string_view line = take_line(text); !line.empty()) read_ranked_token(line, line_number, vocabulary);
  }
  if (vocabulary.tokens.empty()) throw InputError(origin, "holds no tokens; download it again");

  MergeFinder finder(vocabulary);
  for (uint32_t rank = 0; rank < vocabulary.tokens.size(); ++rank) {
    const std::string_view token = vocabulary.tokens[rank].text;
    if (const auto left = finder.split(token, rank)) {
      vocabulary.add_merge(byte_level_text(token.substr(0, *left)), byte_level_text(token.substr(*left)));
    }
  }
  for (Token& token : vocabulary.tokens) token.text = byte_level_text(token.text);
  return vocabulary;
}

}  // namespace togguf::families
