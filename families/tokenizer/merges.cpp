#include "families/tokenizer/merges.h"

#include <algorithm>
#include <unordered_set>

#include "base/text.h"

namespace togguf::families {
namespace {

std::unordered_set<std::string_view> token_texts(const Vocabulary& vocabulary) {
  std::unordered_set<std::string_view> texts(vocabulary.tokens.size());
  for (const Token& token : vocabulary.tokens) texts.insert(token.text);
  return texts;
}

std::string merged_text(std::string merge) { return std::move(merge.erase(merge.find(' '), 1)); }

}  // namespace

void require_merges_make_tokens(const Vocabulary& vocabulary, const Path& file) {
  const auto tokens = token_texts(vocabulary);
  for (const std::string& merge : vocabulary.merges) {
    // add_merge() respells a space.
    const std::string made = merged_text(merge);
    if (!tokens.contains(made) && !tokens.contains(replace_all(made, "Ġ", " "))) {
      throw InputError(file, "the merge \"{:.60}\" makes no token of the vocabulary; download the tokenizer again",
                       merge);
    }
  }
}

void require_no_lost_merges(const Vocabulary& vocabulary, const Path& file) {
  const auto tokens = token_texts(vocabulary);
  auto unmade = tokens;
  for (const std::string& merge : vocabulary.merges) unmade.erase(merged_text(merge));
  const size_t lost = std::ranges::count_if(unmade, [&](std::string_view text) {
    for (size_t at = 1; at < text.size(); ++at) {
      if (tokens.contains(text.substr(0, at)) && tokens.contains(text.substr(at))) return true;
    }
    return false;
  });
  if (lost > tokens.size() / 100) {
    throw InputError(file, "lacks the merges of {} tokens; download the tokenizer again", lost);
  }
}

}  // namespace togguf::families
