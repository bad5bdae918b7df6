#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace togguf {

// What shows that a Jinja template is not whole: a tag, a string or a block that never ends. Expressions are not
// parsed.
std::optional<std::string> jinja_fault(std::string_view text);

struct JinjaPart {
  enum class Kind { text, expression, statement };
  Kind kind;
  std::string_view body;  // of a tag, without its braces
};

// The template without its comments, up to any tag that never ends.
std::vector<JinjaPart> split_jinja(std::string_view text);

// "if" for the body of {%- if x %}.
std::string_view jinja_keyword(std::string_view statement);

}  // namespace togguf
