#include "evaluate/score/kept_logits.h"

#include <algorithm>

#include "io/os/input_log.h"
#include "runtime/protocol.h"

namespace togguf::evaluate {
namespace {

constexpr std::string_view kLogitsMagic = "togguf logits 1\n";

struct LogitsHead {
  char magic[kLogitsMagic.size()] = {};
  char identity[64] = {};
  uint32_t vocabulary = 0;
  uint32_t chunk_tokens = 0;
  uint32_t chunks = 0;
};

uint64_t prediction_offset(uint64_t tokens, uint64_t vocabulary, uint64_t index) {
  return sizeof(LogitsHead) + tokens * sizeof(int32_t) + index * (sizeof(Prediction) + vocabulary * sizeof(uint16_t));
}

}  // namespace

bool KeptLogits::may_replace(const Path& path) {
  const io::InputLog::Pause looking_at_an_output;
  if (!io::is_file(path)) return true;
  const io::File file = io::File::open_to_read(path);
  return kLogitsMagic.starts_with(file.read_at(0, std::min<uint64_t>(file.size(), kLogitsMagic.size())));
}

std::optional<KeptLogits> KeptLogits::open(const Path& path, std::string_view identity) {
  const io::InputLog::Pause looking_at_an_output;
  if (!io::is_file(path)) return std::nullopt;
  KeptLogits kept;
  kept.file_ = io::File::open_to_read(path);
  LogitsHead head;
  if (kept.file_.size() < sizeof head) return std::nullopt;
  kept.file_.read_at(0, std::as_writable_bytes(std::span(&head, 1)));
  const uint64_t tokens = uint64_t{head.chunks} * head.chunk_tokens;
  if (std::string_view(head.magic, sizeof head.magic) != kLogitsMagic ||
      std::string_view(head.identity, sizeof head.identity) != identity || tokens == 0 || tokens > kept.file_.size() ||
      kept.file_.size() !=
          prediction_offset(tokens, head.vocabulary, head.chunks * runtime::scored_count(head.chunk_tokens))) {
    return std::nullopt;
  }
  kept.vocabulary_ = head.vocabulary;
  kept.chunks_ = {head.chunk_tokens, Tokens(tokens)};
  kept.file_.read_at(sizeof head, std::as_writable_bytes(std::span(kept.chunks_.tokens)));
  const auto is_known = [&](int32_t token) { return static_cast<uint32_t>(token) < head.vocabulary; };
  return std::ranges::all_of(kept.chunks_.tokens, is_known) ? std::optional(std::move(kept)) : std::nullopt;
}

Prediction KeptLogits::read(uint64_t index, std::span<uint16_t> logits) const {
  const uint64_t offset = prediction_offset(chunks_.tokens.size(), vocabulary_, index);
  Prediction prediction;
  file_.read_at(offset, std::as_writable_bytes(std::span(&prediction, 1)));
  file_.read_at(offset + sizeof prediction, std::as_writable_bytes(logits));
  return prediction;
}

KeptLogitsWriter::KeptLogitsWriter(const Path& path, std::string_view identity, const Chunks& chunks,
                                   uint64_t vocabulary)
    : file_(path), token_count_(chunks.tokens.size()) {
  LogitsHead head = {.vocabulary = static_cast<uint32_t>(vocabulary),
                     .chunk_tokens = static_cast<uint32_t>(chunks.length),
                     .chunks = static_cast<uint32_t>(chunks.count())};
  kLogitsMagic.copy(head.magic, sizeof head.magic);
  identity.copy(head.identity, sizeof head.identity);
  head_ = runtime::bytes_of(&head, 1);
  file_.file().preallocate(
      prediction_offset(token_count_, vocabulary, chunks.count() * runtime::scored_count(chunks.length)));
  file_.file().write_at(sizeof head, runtime::bytes_of(chunks.tokens.data(), token_count_));
}

void KeptLogitsWriter::write(uint64_t index, const Prediction& prediction, std::span<const uint16_t> logits) const {
  const uint64_t offset = prediction_offset(token_count_, logits.size(), index);
  file_.file().write_at(offset, runtime::bytes_of(&prediction, 1));
  file_.file().write_at(offset + sizeof prediction, runtime::bytes_of(logits.data(), logits.size()));
}

}  // namespace togguf::evaluate
