#pragma once

#include "base/error.h"
#include "evaluate/text/tokenizer.h"

namespace togguf::evaluate {

// One line of a JSONL file: a chat, or else a plain text.
struct Sample {
  std::vector<ChatMessage> chat;
  std::string text;
};

// Takes OpenAI's "messages", ShareGPT's "conversations", a bare list of either's messages, and {"text": ...}.
// Errors name `place`.
Sample parse_sample(std::string_view line, const Path& place);

// The template's special tokens become tokens. Those that a message spells out stay text.
Tokens tokenize_chat(const std::vector<ChatMessage>& chat, Tokenizer& tokenizer);

}  // namespace togguf::evaluate
