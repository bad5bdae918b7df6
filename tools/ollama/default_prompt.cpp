#include "tools/ollama/default_prompt.h"

#include <re2/re2.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "base/jinja.h"
#include "base/text.h"

namespace togguf::tools {
namespace {

// Whether a plain chat reaches a branch of the template. Worst last.
enum class Reach { yes, perhaps, no };

Reach reach_of_condition(const std::string& condition) {
  static const RE2 kNeedsMore(R"(\b(tools|documents)\b)");
  static const RE2 kMayHoldWithout(R"(\bnot\s+(tools|documents)\b|\bor\b)");
  static const RE2 kAsksForSystem(R"(system|model_identity|loop\.first)");
  if (RE2::PartialMatch(condition, kNeedsMore))
    return RE2::PartialMatch(condition, kMayHoldWithout) ? Reach::perhaps : Reach::no;
  return RE2::PartialMatch(condition, kAsksForSystem) ? Reach::yes : Reach::perhaps;
}

// The `if` and `for` statements around a place in the template.
class JinjaBranches {
 public:
  void follow(std::string_view statement) {
    const std::string_view keyword = jinja_keyword(statement);
    if (keyword == "if" || keyword == "for") open_.push_back({.branch = reach(), .rest = reach()});
    if (open_.empty()) return;
    Choice& choice = open_.back();
    if (keyword == "if" || keyword == "elif") {
      const Reach own = reach_of_condition(std::string(statement));
      choice.branch = std::max(own, choice.rest);
      if (own == Reach::perhaps) choice.rest = choice.branch;
    }
    if (keyword == "else") choice.branch = choice.rest;
    if (keyword == "endif" || keyword == "endfor") open_.pop_back();
  }

  Reach reach() const { return open_.empty() ? Reach::yes : open_.back().branch; }

 private:
  struct Choice {
    Reach branch;
    Reach rest;  // of the branches after this one
  };

  std::vector<Choice> open_;
};

// Nothing if it has an escape that stands for a character by its number.
std::optional<std::string> jinja_string_value(std::string_view quoted) {
  constexpr std::string_view kEscapes = "ntr\\'\"";
  constexpr std::string_view kMeanings = "\n\t\r\\'\"";
  std::string text;
  for (size_t at = 1; at + 1 < quoted.size(); ++at) {
    if (quoted[at] != '\\') {
      text += quoted[at];
      continue;
    }
    const size_t escape = kEscapes.find(quoted[++at]);
    if (escape == std::string_view::npos) return std::nullopt;
    text += kMeanings[escape];
  }
  return text;
}

constexpr const char* kJinjaString = R"(((?s:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")))";

// A stretch of text, or the strings in a tag.
std::vector<std::string> texts_in_part(const JinjaPart& part) {
  static const RE2 kString(kJinjaString);
  if (part.kind == JinjaPart::Kind::text) return {std::string(part.body)};
  std::vector<std::string> texts;
  re2::StringPiece rest(part.body.data(), part.body.size());
  for (std::string quoted; RE2::FindAndConsume(&rest, kString, &quoted);) {
    if (auto text = jinja_string_value(quoted)) texts.push_back(*std::move(text));
  }
  return texts;
}

DefaultPrompt prompt_set_by(const JinjaPart& part) {
  static const RE2 kAssignment(
      std::string(R"([-+\s]*set\s+(?:\w*default_system\w*|system_message|system_prompt|model_identity)\s*=\s*)") +
      kJinjaString + R"(((?s:.*?))[-+\s]*)");
  std::string quoted;
  std::string more;
  const bool assigns =
      part.kind == JinjaPart::Kind::statement && RE2::FullMatch(std::string(part.body), kAssignment, &quoted, &more);
  if (!assigns || quoted.size() == 2) return {};
  const std::string text = jinja_string_value(quoted).value_or("");
  const bool is_whole = more.empty() && text.find("{today}") == std::string::npos;
  return {.exists = true, .text = is_whole ? text : ""};
}

DefaultPrompt prompt_in_text(std::string_view text, std::string_view open, std::string_view close) {
  const size_t opening = open.empty() ? std::string_view::npos : text.find(open);
  const std::string_view rest = opening == std::string_view::npos ? text : text.substr(opening + open.size());
  const size_t end = close.empty() ? std::string_view::npos : rest.find(close);
  if (opening != std::string_view::npos && end != std::string_view::npos) {
    return {.exists = !trim(rest.substr(0, end)).empty(), .text = std::string(rest.substr(0, end))};
  }
  const bool opens_with_prose = opening != std::string_view::npos && trim(rest).find(' ') != std::string_view::npos;
  return {.exists = opens_with_prose || trim(rest).starts_with("You are")};
}

}  // namespace

DefaultPrompt find_default_prompt(std::string_view jinja, std::string_view open, std::string_view close) {
  // Templates often write the line break after a turn apart from it.
  close = close.substr(0, close.find_last_not_of('\n') + 1);
  JinjaBranches branches;
  std::vector<DefaultPrompt> found;
  for (const JinjaPart& part : split_jinja(jinja)) {
    if (part.kind == JinjaPart::Kind::statement) branches.follow(part.body);
    if (branches.reach() == Reach::no) continue;
    DefaultPrompt prompt = prompt_set_by(part);
    for (const std::string& text : texts_in_part(part)) {
      if (!prompt.exists) prompt = prompt_in_text(text, open, close);
    }
    if (branches.reach() == Reach::perhaps) prompt.text.clear();
    if (prompt.exists) found.push_back(std::move(prompt));
  }
  if (found.empty()) return {};
  // Only running the template would tell which of several it takes.
  const bool agree = std::ranges::all_of(found, [&](const DefaultPrompt& each) { return each.text == found[0].text; });
  return agree ? found[0] : DefaultPrompt{.exists = true};
}

}  // namespace togguf::tools
