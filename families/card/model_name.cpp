#include "families/card/model_name.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "base/text.h"

namespace togguf::families {
namespace {

std::vector<std::string> words_of_id(const std::string& id) {
  static const RE2 kWord("([^- ]+)");
  std::vector<std::string> words;
  re2::StringPiece rest(id);
  for (std::string word; RE2::FindAndConsume(&rest, kWord, &word);) words.push_back(word);
  return words;
}

bool is_version_word(const std::string& word) {
  static const RE2 kVersion(R"((?i)v?\d+(\.\d+)*)");
  return RE2::FullMatch(word, kVersion);
}

std::string title_of(std::vector<std::string> words) {
  for (std::string& word : words) {
    if (word == lower_case(word) && !is_version_word(word)) word.replace(0, 1, upper_case(word.substr(0, 1)));
  }
  return join(words, " ");
}

// The usual spelling of "7b", "1b7", "1_5B", "8x7B" or "A3B", or "" for a word that is no size.
std::string as_size_word(const std::string& word, uint64_t parameters) {
  static const RE2 kSize(R"((?i)(\d+x|[AE])?(\d{1,6}(?:[._]\d{1,6})?)([KMBT])(\d)?)");
  std::string prefix;
  std::string number;
  std::string suffix;
  std::string tenths;
  if (!RE2::FullMatch(word, kSize, &prefix, &number, &suffix, &tenths)) return "";
  number = replace_all(number, "_", ".") + (tenths.empty() ? "" : "." + tenths);
  suffix = upper_case(suffix);
  const double stated = std::stod(number) * std::pow(1000, kCountSuffixes.find(suffix) + 1);
  const double ratio = stated / static_cast<double>(std::max<uint64_t>(parameters, 1));
  const bool plausible = parameters == 0 ? suffix != "K" : ratio > 1.0 / 8 && ratio < 8;
  if (prefix.empty() && !plausible) return "";
  return (prefix.size() == 1 ? upper_case(prefix) : lower_case(prefix)) + number + suffix;
}

}  // namespace

ModelName parse_model_name(std::string_view id, uint64_t parameters) {
  const size_t slash = id.find('/');
  std::vector<std::string> words = words_of_id(std::string(id.substr(slash + 1)));
  ModelName parsed{.name = title_of(words)};
  if (slash != std::string_view::npos) parsed.organization = title_of(words_of_id(std::string(id.substr(0, slash))));
  if (words.size() > 1 && is_version_word(words.back())) {
    parsed.version = words.back();
    words.pop_back();
  }

  // The base name runs up to the first size or word of tuning.
  std::vector<std::string> base;
  std::vector<std::string> sizes;
  std::vector<std::string> tuning;
  for (const std::string& word : words) {
    const std::string size = base.empty() ? "" : as_size_word(word, parameters);
    const bool tunes = !base.empty() && (lower_case(word) == "chat" || lower_case(word) == "instruct");
    if (size.empty()) {
      (sizes.empty() && tuning.empty() && !tunes ? base : tuning).push_back(word);
    } else {
      sizes.push_back(size);
    }
  }
  parsed.size_label = join(sizes, "-");
  parsed.finetune = join(tuning, "-");
  if (base.size() < words.size() || !parsed.version.empty()) parsed.basename = join(base, "-");
  return parsed;
}

}  // namespace togguf::families
