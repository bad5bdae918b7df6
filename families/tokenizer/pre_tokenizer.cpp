#include "families/tokenizer/pre_tokenizer.h"

#include <algorithm>

#include "base/text.h"
#include "families/tokenizer/tokenizer_json.h"

namespace togguf::families {
namespace {

// The byte-level names that llama.cpp loads.
constexpr std::string_view kPreTokenizerNames =
    " a.x-4.0 afmoe bailingmoe bailingmoe2 bloom chameleon chatglm-bpe codeshell cohere2moe command-r dbrx"
    " deepseek-coder deepseek-llm deepseek-r1-qwen deepseek-v3 default domyn-edge domyn-small exaone exaone-moe"
    " exaone4 f2llmv2 falcon falcon-h1 falcon3 gigachat glm4 glm5 gpt-2 gpt-4o gpt3-finnish granite-docling"
    " granite-embed-multi-97m grok-2 hunyuan hunyuan-dense jais jais-2 jina-de jina-es jina-v1-en jina-v2-code"
    " jina-v2-de jina-v2-es jina-v5-nano joyai-llm kanana2 kimi-k2 kormo laguna lfm2 llada-moe llama-bpe llama-v3"
    " llama3 llama4 megrez mellum mellum2 midm-2.0 minerva-7b minicpm5 minimax-m2 modern-bert mpt nemotron-3.5-embed"
    " olmo phi-2 pixtral poro-chat qwen2 qwen35 refact roberta-bpe seed-coder smaug-bpe smollm solar-open soprano"
    " stablelm2 starcoder superbpe talkie tekken tekken-num3 tiny_aya trillion ufakzeka viking youtu ";

constexpr Code kUnknownPreTokenizer = {"unknown-pre-tokenizer"};

// Expressions that are applied in turn, each isolating its matches.
using Splits = std::vector<std::string>;

constexpr std::string_view kContractions = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
constexpr const char* kGpt2Split = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr const char* kDeepSeekLetters = "(the cased letters, range by range)";
constexpr const char* kLineEndsWithNext = "(each run of line ends, with the text up to the next)";
constexpr const char* kPunctuationRuns = "(each run of punctuation)";
constexpr const char* kBytesAsCharacters = "(the later expressions see each byte as a character)";

struct NamedSplits {
  std::string_view name;
  Splits splits;
};

std::vector<NamedSplits> known_splits() {
  const std::string lead = R"([^\r\n\p{L}\p{N}]?)";
  const std::string spaces = R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
  const std::string contraction(kContractions);
  const std::string words = contraction + "|" + lead + R"(\p{L}+)";
  const std::string symbols = R"(| ?[^\s\p{L}\p{N}]+[\r\n]*)" + spaces;
  const std::string symbols_and_slashes = R"(| ?[^\s\p{L}\p{N}]+[\r\n/]*)" + spaces;
  const auto cased_words = [&](std::string_view except, const std::string& suffix) {
    const std::string upper = fmt::format(R"([\p{{Lu}}\p{{Lt}}\p{{Lm}}\p{{Lo}}\p{{M}}{}])", except);
    const std::string lower = fmt::format(R"([\p{{Ll}}\p{{Lm}}\p{{Lo}}\p{{M}}{}])", except);
    return fmt::format("{0}{1}*{2}+{3}|{0}{1}+{2}*{3}", lead, upper, lower, suffix);
  };
  const std::string digit = R"(\p{N})";
  const std::string digits = R"(\p{N}{1,3})";
  const std::string o200k = cased_words("", contraction + "?") + "|" + digits + symbols_and_slashes;
  const std::string line_end = R"([\r\n])";
  const std::string ideographs = "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+";
  const std::string punctuated_words =
      R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)"
      R"(| ?[\p{P}\p{S}]+[\r\n]*)" +
      spaces;
  return {
      {"gpt-2", {kGpt2Split}},
      {"smollm", {digit, kGpt2Split}},
      {"llama-bpe", {words + "|" + digits + symbols}},
      {"qwen2", {words + "|" + digit + symbols}},
      {"qwen35", {contraction + "|" + lead + R"([\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)" + spaces}},
      {"seed-coder", {words + R"(|\p{N}| ?[^\s\p{L}\p{N}\r\n]+)" + spaces}},
      {"tekken", {cased_words("", "") + "|" + digit + symbols_and_slashes}},
      {"gpt-4o", {o200k}},
      {"tiny_aya", {R"(\d{1,3}(?=(?:\d{3})*\b))", o200k}},
      {"kimi-k2", {R"([\p{Han}]+|)" + cased_words(R"(&&[^\p{Han}])", contraction + "?") + "|" + digits + symbols}},
      {"deepseek-coder", {line_end, R"(\s?\p{L}+)", R"(\s?\p{P}+)", ideographs, digit}},
      {"deepseek-llm",
       {line_end, kDeepSeekLetters, "\\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+", R"(\s+$)",
        ideographs, digit}},
      {"deepseek-v3", {digits, "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+", punctuated_words}},
      {"afmoe",
       {R"(\p{N}+)", R"(\p{Nd}{1,510}(?=(?>\p{Nd}{510})*(?:\P{Nd}|$))|\G\p{Nd}{510})",
        R"(\A\p{Nd}{1,2}(?=\p{Nd}{3}+\z))", R"(\A\p{Nd}{3}|\G\p{Nd}{3})",
        // NOLINTNEXTLINE(bugprone-suspicious-missing-comma): one expression
        R"((?:[\u4E00-\u9FFF\u3040-\u309F\u30A0-\u30FF\u3400-\u4DBF\uf900-\uFAFF\uFF65-\uFF9F\u2F00-\u2FDF]+)"
        R"(|[\u0E00-\u0E7F]+|[\u0E80-\u0EFF]+|[\u1780-\u17FF]+|[\u1000-\u109F\uAA60-\uAA7F\uA9E0-\uA9FF]+)"
        R"(|[\uAC00-\uD7AF\u1100-\u11FF]+))",
        punctuated_words}},
      {"exaone-moe",
       {contraction + "|" + lead + R"((?:\p{L}\p{M}*(?: \p{L}\p{M}*)*)+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]?)" + spaces}},
      {"bloom", {" ?[^(\\s|[.,!?\u2026\u3002\uff0c\u3001\u0964\u06d4\u060c])]+"}},
      {"falcon", {kPunctuationRuns, kGpt2Split, kBytesAsCharacters, R"(\p{N}+)", "[0-9][0-9][0-9]"}},
      {"jais-2",
       {words + "|" + digits + R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s{512}(?!\S)|\s{256}(?!\S)|\s{128}(?!\S))" +
        R"(|\s{64}(?!\S)|\s{32}(?!\S)|\s{16}(?!\S)|\s{8}(?!\S)|\s{4}(?!\S)|\s{1,2}(?!\S)|\s{1})"}},
      {"minicpm5", {digits, words + R"(|\p{N}+)" + symbols}},
      {"youtu",
       {"[\uac00-\ud7a3\u3131-\u318e]+|[\uff01\u2026\u201c\u201d\u2018\u2019\u2014\uff1a\uff1b\uff0c\u3001-"
        "\u303f\ufe30-"
        "\ufe4f]+|[\u3105-\u312f]+|[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
        cased_words("", contraction + "?") + "|" + digit + symbols_and_slashes}},
      {"laguna", {kLineEndsWithNext, words + "|" + digit + symbols}},
  };
}

// One spelling for expressions that mean the same.
std::string canonical_split(std::string expression) {
  if (expression.starts_with("\\s?[A-Za-z\u00b5\u00c0-\u00d6") && expression.ends_with("\U0001e900-\U0001e943]+")) {
    return kDeepSeekLetters;
  }
  constexpr std::pair<std::string_view, std::string_view> kSpellings[] = {
      {"\r", R"(\r)"},
      {"\n", R"(\n)"},
      {"(?:'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD])", kContractions},
      {"'(?i:[sdmt]|ll|ve|re)", kContractions},
      {R"(\p{N}{1}|)", R"(\p{N}|)"},
      // Possessive, where backtracking could find no other match.
      {R"(\p{N}]?+\p{L})", R"(\p{N}]?\p{L})"},
      {R"(\p{N}]++[\r\n]*)", R"(\p{N}]+[\r\n]*)"},
      // The greedy \s* already ends at the last line end.
      {R"(|\s*[\r\n]|)", R"(|\s*[\r\n]+|)"},
  };
  for (const auto& [from, to] : kSpellings) expression = replace_all(expression, from, to);
  return expression;
}

Error unknown_rule(const Json& rule) {
  return rule.error(fmt::format("is a rule that togguf does not know: {:.300}", rule.dump()))
      .with(kUnknownPreTokenizer);
}

Splits splits_of(const Json& rules) {
  // llama.cpp normalizes nothing, but text as people type it is NFC already.
  for (const Json& step : steps_of(rules, "normalizer")) {
    if (type_of_step(step) != "NFC") throw unknown_rule(step);
  }
  Splits splits;
  bool byte_level = false;
  const std::vector<Json> steps = steps_of(rules, "pre_tokenizer");
  for (const Json& step : steps) {
    const std::string_view type = type_of_step(step);
    const auto behavior = step.get<std::string_view>("behavior", "");
    // Each known expression of a lone split matches all text, so removing the rest is isolating the matches.
    const bool isolates =
        behavior == "Isolated" || (steps.size() == 2 && behavior == "Removed" && step.get("invert", false));
    if (byte_level && std::ranges::count(splits, kBytesAsCharacters) == 0) splits.emplace_back(kBytesAsCharacters);
    if (type == "Split" && isolates && step.at("pattern").has("Regex")) {
      splits.push_back(canonical_split(step.at("pattern").get<std::string>("Regex")));
    } else if (type == "Split" && behavior == "MergedWithNext" && !step.get("invert", false) &&
               canonical_split(step.at("pattern").get<std::string>("Regex", "")) == R"((?:\r?\n)+(?!\r?\n))") {
      splits.emplace_back(kLineEndsWithNext);
    } else if (type == "Punctuation" && behavior == "Contiguous") {
      splits.emplace_back(kPunctuationRuns);
    } else if (type == "Digits") {
      splits.emplace_back(step.get("individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)");
    } else if (type == "ByteLevel" && !byte_level && !step.get("add_prefix_space", false)) {
      if (step.get("use_regex", true)) splits.emplace_back(kGpt2Split);
      byte_level = true;
    } else {
      throw unknown_rule(step);
    }
  }
  if (!byte_level) throw rules.error("has no ByteLevel pre_tokenizer").with(kUnknownPreTokenizer);
  return splits;
}

std::string_view name_from_rules(const Json& rules) {
  const Splits splits = splits_of(rules);
  for (const NamedSplits& known : known_splits()) {
    if (known.splits == splits) return known.name;
  }
  throw unknown_rule(rules.at("pre_tokenizer"));
}

// Without a tokenizer.json, the rules are in the code of the class.
std::string_view name_from_class(const TokenizerFiles& files, const Path& vocabulary_file) {
  const std::string name = lower_case(files.tokenizer_class().empty() ? files.model_type() : files.tokenizer_class());
  if (vocabulary_file.filename() == "tiktoken.model") {
    if (!files.quirks.tiktoken_rules.empty()) return files.quirks.tiktoken_rules;
  } else if (!files.settings.get("add_prefix_space", false)) {
    if (name.starts_with("qwen3_5")) return "qwen35";
    if (name.starts_with("qwen2") || name.starts_with("qwen3")) return "qwen2";
    if (name.starts_with("gpt2") || name.starts_with("roberta")) return "gpt-2";
  }
  throw InputError(kUnknownPreTokenizer, vocabulary_file,
                   "comes without a tokenizer.json, and togguf does not know the rules of \"{}\"", name);
}

}  // namespace

std::string choose_pre_tokenizer(const TokenizerFiles& files, const Path& vocabulary_file) {
  if (const auto& name = files.request.pre_tokenizer) {
    if (name->find(' ') == std::string::npos && kPreTokenizerNames.find(' ' + *name + ' ') != std::string::npos) {
      return *name;
    }
    throw UsageError(Code{"no-such-pre-tokenizer"}, "llama.cpp has no pre-tokenizer {}; it has{}", *name,
                     kPreTokenizerNames);
  }
  const std::string_view name =
      files.has_rules() ? name_from_rules(files.rules) : name_from_class(files, vocabulary_file);
  if (name == "llama-bpe" && files.model_type().starts_with("glm")) return "glm4";
  for (const RulesName& other : files.quirks.rules_names) {
    if (other.usual == name) return std::string(other.own);
  }
  // llama-bpe takes a word that is a token whole, and dbrx merges it like any other.
  if (name == "llama-bpe" && !files.rules.at("model").get("ignore_merges", false)) return "dbrx";
  return std::string(name);
}

}  // namespace togguf::families
