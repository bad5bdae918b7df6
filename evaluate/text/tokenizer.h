#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace togguf::evaluate {

using Tokens = std::vector<int32_t>;

struct ChatMessage {
  std::string role;
  std::string content;

  bool operator==(const ChatMessage&) const = default;
};

class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  // The token that the model wants at the start of a text, if any. tokenize() does not add it.
  virtual std::optional<int32_t> first_token() const = 0;
  virtual Tokens tokenize(std::string_view text, bool parse_special) = 0;
  // Through the model's chat template.
  virtual std::string format(const std::vector<ChatMessage>& chat) = 0;
};

}  // namespace togguf::evaluate
