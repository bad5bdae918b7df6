#include "evaluate/text/chats.h"

#include "base/json.h"
#include "base/text.h"

namespace togguf::evaluate {
namespace {

std::string text_without_zeros(const Json& text) {
  std::string result = text.as<std::string>();
  if (result.find('\0') != result.npos) throw text.error("has a zero character");
  return result;
}

// Of a list of parts, those that are text.
std::string content_of(const Json& content) {
  if (!content.is_array()) return text_without_zeros(content);
  std::string joined;
  for (const Json& part : content.elements()) {
    if (const auto text = part.is_string() ? std::optional(part) : part.find("text"))
      joined += text_without_zeros(*text);
  }
  return joined;
}

ChatMessage chat_message_of(const Json& message) {
  std::string role = text_without_zeros(message.at({"role", "from"}));
  if (role == "human") role = "user";
  if (role == "gpt") role = "assistant";
  const std::optional<Json> calls = message.find("tool_calls");
  const std::optional<Json> content = calls ? message.find("content") : message.at({"content", "value"});
  return {role, (content ? content_of(*content) : "") + (calls && calls->size() > 0 ? calls->dump() : "")};
}

void append_tokens(Tokens& tokens, const Tokens& more) { tokens.insert(tokens.end(), more.begin(), more.end()); }

}  // namespace

Sample parse_sample(std::string_view line, const Path& place) {
  const Json json = Json::parse(line, place);
  const std::optional<Json> messages =
      json.is_object() ? json.find({"messages", "conversations", "conversation"}) : json;
  if (!messages) {
    if (!json.has("text")) throw InputError(place, R"(has no "messages", "conversations" or "text")");
    return {.text = json.get<std::string>("text")};
  }
  if (!messages->is_array()) throw messages->wrong_kind("a list of messages");
  Sample sample;
  for (const Json& message : messages->elements()) sample.chat.push_back(chat_message_of(message));
  return sample;
}

// A message is tokenized together with the template wherever that is harmless, since tokens may span their border.
Tokens tokenize_chat(const std::vector<ChatMessage>& chat, Tokenizer& tokenizer) {
  constexpr char kMark = '\x01';
  std::vector<ChatMessage> shown = chat;
  for (size_t index = 0; index < chat.size(); ++index) {
    const std::string& content = chat[index].content;
    if (content.find(kMark) != content.npos ||
        tokenizer.tokenize(content, true) != tokenizer.tokenize(content, false)) {
      shown[index].content = fmt::format("{0}{1}{0}", kMark, index);
    }
    std::erase(shown[index].role, kMark);
  }
  Tokens tokens;
  bool is_message = false;
  for (const std::string& piece : split(tokenizer.format(shown), kMark)) {
    const std::optional<uint64_t> index = is_message ? parse_whole_number(piece) : std::nullopt;
    append_tokens(tokens, index && *index < chat.size() ? tokenizer.tokenize(chat[*index].content, false)
                                                        : tokenizer.tokenize(piece, true));
    is_message = !is_message;
  }
  return tokens;
}

}  // namespace togguf::evaluate
