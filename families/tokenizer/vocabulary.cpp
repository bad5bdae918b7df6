#include "families/tokenizer/vocabulary.h"

#include <openssl/evp.h>

#include "base/text.h"

namespace togguf::families {

void Vocabulary::put(uint64_t id, Token token) {
  if (id >= kMaxTokens) throw InputError(file, "has token id {}, past the limit of {} tokens", id, kMaxTokens);
  if (token.text.size() > kMaxTokenBytes) {
    throw InputError(file, "token {} has {} bytes, past the limit of {}", id, token.text.size(), kMaxTokenBytes);
  }
  if (id >= tokens.size()) tokens.resize(id + 1);
  tokens[id] = std::move(token);
}

void Vocabulary::add_merge(std::string_view left, std::string_view right) {
  if (merges.size() == kMaxMerges) throw InputError(file, "has more merges than the limit of {}", kMaxMerges);
  if (left.empty() || right.empty()) throw InputError(file, "merge {} does not join two tokens", merges.size());
  // GGUF parts a merge at its space, so one inside a token takes its byte-level spelling.
  merges.push_back(replace_all(left, " ", "Ġ") + ' ' + replace_all(right, " ", "Ġ"));
}

std::optional<uint32_t> Vocabulary::find(std::string_view text) const {
  std::optional<uint32_t> found;
  if (text.empty()) return found;
  for (uint32_t id = 0; id < tokens.size(); ++id) {
    if (tokens[id].text == text && (!found || tokens[id].added)) found = id;
  }
  return found;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  return trim(line);
}

std::optional<std::string> decode_base64(std::string_view text) {
  const size_t padding = text.size() - std::min(text.size(), text.find('='));
  if (text.size() % 4 != 0 || padding > 2) return std::nullopt;
  std::string bytes(text.size() / 4 * 3, '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                   reinterpret_cast<const unsigned char*>(text.data()), static_cast<int>(text.size()));
  if (std::cmp_not_equal(size, bytes.size())) return std::nullopt;
  bytes.resize(bytes.size() - padding);
  return bytes;
}

}  // namespace togguf::families
