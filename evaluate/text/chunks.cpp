#include "evaluate/text/chunks.h"

#include <algorithm>

#include "base/sha256.h"
#include "base/text.h"
#include "base/utf8.h"
#include "evaluate/text/chats.h"
#include "io/store/named_text.h"

namespace togguf::evaluate {
namespace {

constexpr uint64_t kLargestText = uint64_t{256} << 20;

bool holds_samples(const Path& path) {
  const std::string extension = lower_case(path.extension().string());
  return extension == ".jsonl" || extension == ".ndjson";
}

// Until `visit` returns false.
template <typename Visit>
void for_each_sample(std::string_view text, const Path& path, const Visit& visit) {
  for (size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (!trim(line).empty() && !visit(parse_sample(line, fmt::format("{}:{}", path.string(), number)))) return;
  }
}

// A tokenizer needs many times its text's size, so it gets a mebibyte at a time, which ends a line if it can.
std::string_view next_piece(std::string_view text) {
  constexpr size_t kPieceBytes = 1 << 20;
  if (text.size() <= kPieceBytes) return text;
  const size_t line_end = text.rfind('\n', kPieceBytes);
  if (line_end != text.npos && line_end > kPieceBytes / 2) return text.substr(0, line_end + 1);
  size_t end = kPieceBytes;
  while ((text[end] & 0xC0) == 0x80) --end;
  return text.substr(0, end);
}

}  // namespace

std::span<const int32_t> Chunks::some(uint64_t first, uint64_t most) const {
  return std::span(tokens).subspan(first * length, std::min(most, count() - first) * length);
}

Chunks Chunks::share(Part part) const {
  Chunks result = {length, {}};
  for (uint64_t index = part.index; index < count(); index += part.count) {
    const std::span<const int32_t> chunk = some(index, 1);
    result.tokens.insert(result.tokens.end(), chunk.begin(), chunk.end());
  }
  return result;
}

void check_text_options(const TextOptions& options) {
  constexpr uint32_t kShortest = 16;
  constexpr uint32_t kLongest = 65536;
  if (options.chunk_tokens < kShortest || options.chunk_tokens > kLongest) {
    throw UsageError("a chunk has {} to {} tokens, not {}", kShortest, kLongest, options.chunk_tokens);
  }
  if (options.chunks == 0U) throw UsageError("at least one chunk is needed");
}

Texts::Texts(TextOptions options) : options_(std::move(options)) {
  std::string described =
      fmt::format("{} {} {}", options_.chunk_tokens, options_.chunks.value_or(0), options_.parse_special);
  for (const Path& path : options_.files) {
    const std::string& text = texts_.emplace_back(io::read_named_text(path, kLargestText));
    if (!is_utf8(text) || text.find('\0') != text.npos) throw InputError(path, "is not text in UTF-8; save it as that");
    if (trim(text).empty()) throw InputError(path, "holds no text");
    if (holds_samples(path)) for_each_sample(text, path, [](const Sample& /*sample*/) { return true; });
    described += fmt::format(" {} {}", holds_samples(path), sha256(text));
  }
  digest_ = sha256(described);
}

std::vector<std::string> Texts::names() const {
  std::vector<std::string> names;
  for (const Path& path : options_.files) {
    const std::string name = path.filename();
    names.push_back(is_utf8(name) ? name : "text");
  }
  return names;
}

Tokens Texts::tokens_of(size_t file, uint64_t wanted, Tokenizer& tokenizer) const {
  const std::optional<int32_t> first = tokenizer.first_token();
  Tokens tokens;
  const auto add = [&](const Tokens& more, bool starts_text) {
    if (first && starts_text && (more.empty() || more.front() != *first)) tokens.push_back(*first);
    tokens.insert(tokens.end(), more.begin(), more.end());
  };
  const auto add_plain = [&](std::string_view text) {
    for (bool starts = true; !text.empty() && tokens.size() < wanted; starts = false) {
      const std::string_view piece = next_piece(text);
      add(tokenizer.tokenize(piece, options_.parse_special), starts);
      text.remove_prefix(piece.size());
    }
  };
  if (holds_samples(options_.files[file])) {
    for_each_sample(texts_[file], options_.files[file], [&](const Sample& sample) {
      if (!sample.chat.empty()) add(tokenize_chat(sample.chat, tokenizer), true);
      add_plain(sample.text);
      return tokens.size() < wanted;
    });
  } else {
    add_plain(texts_[file]);
  }
  return tokens;
}

Chunks Texts::take_chunks(Tokenizer& tokenizer, Notices& notices) {
  const uint64_t length = options_.chunk_tokens;
  const uint64_t most = options_.chunks.value_or(UINT32_MAX);
  std::vector<Chunks> files;
  uint64_t longest = 0;
  Notices short_files;
  for (size_t file = 0; file < texts_.size(); ++file) {
    const Chunks& chunks = files.emplace_back(Chunks{length, tokens_of(file, most * length, tokenizer)});
    std::string().swap(texts_[file]);
    longest = std::max(longest, chunks.count());
    if (chunks.count() > 0) continue;
    short_files.push_back({"short-text", fmt::format("{}: has {} tokens, which is less than one chunk of {}",
                                                     options_.files[file].string(), chunks.tokens.size(), length)});
  }
  if (longest == 0) throw Error(Code{"short-text"}, "{}", short_files.at(0).text);
  notices.insert(notices.end(), short_files.begin(), short_files.end());

  Chunks taken = {length, {}};
  for (uint64_t index = 0; index < longest; ++index) {
    for (const Chunks& chunks : files) {
      if (index >= chunks.count() || taken.count() == most) continue;
      const std::span<const int32_t> chunk = chunks.some(index, 1);
      const auto start = taken.tokens.insert(taken.tokens.end(), chunk.begin(), chunk.end());
      *start = tokenizer.first_token().value_or(*start);
    }
  }
  if (options_.chunks && taken.count() < most) {
    notices.push_back({"fewer-chunks", fmt::format("the text gives only {} of the {} chunks", taken.count(), most)});
  }
  return taken;
}

}  // namespace togguf::evaluate
