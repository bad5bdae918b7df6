#include "families/tokenizer/token_classes.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <unordered_map>

#include "families/tokenizer/tiktoken.h"
#include "families/tokenizer/tokenizer_json.h"
#include "io/os/file.h"
#include "io/store/json_file.h"

namespace togguf::families {
namespace {

// U+FFFD stands for each byte that is no part of a character.
std::u32string code_points(std::string_view text) {
  std::u32string points;
  while (!text.empty()) {
    utf8proc_int32_t point = 0;
    const auto length =
        utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &point);
    points += length > 0 ? static_cast<char32_t>(point) : U'\uFFFD';
    text.remove_prefix(length > 0 ? length : 1);
  }
  return points;
}

bool is_unicode_space(char32_t point) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(point));
  return (point >= U'\t' && point <= U'\r') || point == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

// NFKD without marks and in lower case. A run of blanks becomes one space, which is cut from the ends of other text.
std::u32string folded_text(const std::u32string& text) {
  constexpr auto kOptions = static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT | UTF8PROC_STRIPMARK);
  std::u32string folded;
  for (const char32_t point : text) {
    std::array<utf8proc_int32_t, 32> parts = {};  // the longest decomposition has 18
    const auto count =
        utf8proc_decompose_char(static_cast<utf8proc_int32_t>(point), parts.data(), parts.size(), kOptions, nullptr);
    for (const utf8proc_int32_t part : std::span(parts).first(count)) {
      const bool is_blank = part == ' ' || part == '\t' || part == '\r' || part == '\n';
      if (!is_blank || !folded.ends_with(U' '))
        folded += is_blank ? U' ' : static_cast<char32_t>(utf8proc_tolower(part));
    }
  }
  if (folded == U" ") return folded;
  while (!folded.empty() && is_unicode_space(folded.back())) folded.pop_back();
  return {std::ranges::find_if_not(folded, is_unicode_space), folded.end()};
}

class TokenFolder {
 public:
  TokenFolder() {
    for (int byte = 0; byte < 256; ++byte) {
      const auto letter = static_cast<char>(byte);
      bytes_[code_points(byte_level_text({&letter, 1})).front()] = letter;
    }
  }

  // What the tokens of one class have in common.
  std::u32string key_of(std::string_view token) const {
    std::u32string spelling = code_points(token);
    std::u32string text = decoded(spelling);
    if (text.find(U'\uFFFD') != std::u32string::npos) return spelling;
    std::u32string folded = folded_text(text);
    return folded.empty() ? text : folded;
  }

 private:
  // An added token may have characters that spell no byte, and is then its own text.
  std::u32string decoded(const std::u32string& spelling) const {
    std::string bytes;
    for (const char32_t point : spelling) {
      const auto found = bytes_.find(point);
      if (found == bytes_.end()) return spelling;
      bytes += found->second;
    }
    return code_points(bytes);
  }

  std::unordered_map<char32_t, char> bytes_;
};

}  // namespace

std::vector<uint32_t> read_token_classes(const Path& file) {
  auto [rules, vocabulary] = parse_tokenizer_json(io::read_file(file, io::kMaxJsonBytes), file);
  if (const auto added = rules.find("added_tokens")) {
    for (const Json& token : added->elements()) {
      vocabulary.put(token.get<uint32_t>("id"), {.text = token.get<std::string>("content")});
    }
  }
  const TokenFolder folder;
  std::unordered_map<std::u32string, uint32_t> numbers;
  std::vector<uint32_t> classes;
  classes.reserve(vocabulary.tokens.size());
  for (const Token& token : vocabulary.tokens) {
    classes.push_back(numbers.try_emplace(folder.key_of(token.text), numbers.size()).first->second);
  }
  return classes;
}

}  // namespace togguf::families
