#include "base/jinja.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

namespace togguf {
namespace {

constexpr size_t kNoPlace = std::string_view::npos;

// Where a tag's `closer` stands, outside strings and braces.
size_t jinja_tag_end(std::string_view text, size_t at, std::string_view closer) {
  for (int braces = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (braces == 0 && text.substr(at).starts_with(closer)) return at;
    if (letter == '"' || letter == '\'') {
      for (++at; at < text.size() && text[at] != letter;) at += text[at] == '\\' ? 2 : 1;
    }
    if (letter == '{') ++braces;
    if (letter == '}' && braces > 0) --braces;
  }
  return kNoPlace;
}

size_t end_of_jinja_tag_at(std::string_view text, size_t at) {
  const char kind = text[at + 1];
  return kind == '#' ? text.find("#}", at + 2) : jinja_tag_end(text, at + 2, kind == '{' ? "}}" : "%}");
}

bool opens_jinja_block(std::string_view statement) {
  constexpr std::string_view kBlocks[] = {"if", "for", "macro", "call", "filter", "generation", "with", "block"};
  const std::string_view keyword = jinja_keyword(statement);
  // `set x` takes a block, and `set x = 1` does not.
  if (keyword == "set") return statement.substr(0, statement.find('|')).find('=') == kNoPlace;
  return std::ranges::count(kBlocks, keyword) > 0;
}

}  // namespace

std::string_view jinja_keyword(std::string_view statement) {
  statement.remove_prefix(std::min(statement.size(), statement.find_first_not_of("-+ \t\r\n")));
  return statement.substr(0, statement.find_first_not_of("abcdefghijklmnopqrstuvwxyz"));
}

std::vector<JinjaPart> split_jinja(std::string_view text) {
  using Kind = JinjaPart::Kind;
  std::vector<JinjaPart> parts;
  size_t start = 0;
  for (size_t at = text.find('{'); at != kNoPlace; at = text.find('{', at + 1)) {
    const std::string_view opener = text.substr(at, 2);
    if (opener != "{{" && opener != "{%" && opener != "{#") continue;
    parts.push_back({Kind::text, text.substr(start, at - start)});
    const size_t end = end_of_jinja_tag_at(text, at);
    if (end == kNoPlace) return parts;
    if (opener != "{#")
      parts.push_back({opener == "{{" ? Kind::expression : Kind::statement, text.substr(at + 2, end - at - 2)});
    at = end + 1;
    start = end + 2;
  }
  parts.push_back({Kind::text, text.substr(start)});
  return parts;
}

std::optional<std::string> jinja_fault(std::string_view text) {
  const auto never_closed = [&](std::string_view opener, size_t at) {
    return fmt::format("the {} in line {} is never closed", opener, 1 + std::ranges::count(text.substr(0, at), '\n'));
  };
  std::vector<std::pair<std::string_view, size_t>> open_blocks;
  for (size_t at = text.find('{'); at != kNoPlace; at = text.find('{', at + 1)) {
    const std::string_view opener = text.substr(at, 2);
    if (opener == "{") return never_closed(opener, at);
    if (opener != "{{" && opener != "{%" && opener != "{#") continue;
    size_t end = end_of_jinja_tag_at(text, at);
    if (end == kNoPlace) return never_closed(opener, at);
    const std::string_view statement = opener == "{%" ? text.substr(at + 2, end - at - 2) : "";
    const std::string_view keyword = jinja_keyword(statement);
    if (keyword == "raw") {
      end = text.find("%}", text.find("endraw", end));
      if (end == kNoPlace) return never_closed(keyword, at);
    } else if (opens_jinja_block(statement)) {
      open_blocks.emplace_back(keyword, at);
    } else if (keyword.starts_with("end") && !open_blocks.empty() && open_blocks.back().first == keyword.substr(3)) {
      open_blocks.pop_back();
    }
    at = end + 1;
  }
  if (open_blocks.empty()) return std::nullopt;
  return never_closed(open_blocks.back().first, open_blocks.back().second);
}

}  // namespace togguf
