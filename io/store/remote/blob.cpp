#include "io/store/remote/blob.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "base/text.h"
#include "io/store/http/retry.h"
#include "io/store/remote/read_cache.h"

namespace togguf::io {
namespace {

// A cache that lacks a file may answer a range with all of it. Always to read up to the range would never end.
constexpr uint64_t kMostSkippedBytes = 256 << 20;
// This much from an attempt, or a quarter of the rest, earns a transfer more of them.
constexpr uint64_t kLeastAdvanceBytes = 64 << 10;

struct ContentRange {
  uint64_t first;
  std::optional<uint64_t> total;
};

// "bytes 0-7/269060552", where the total may be "*".
std::optional<ContentRange> parse_content_range(std::string_view text) {
  constexpr std::string_view kUnit = "bytes ";
  const size_t slash = text.find('/');
  if (!text.starts_with(kUnit) || slash == std::string_view::npos) return std::nullopt;
  const auto first = parse_whole_number(text.substr(kUnit.size(), text.find('-') - kUnit.size()));
  if (!first) return std::nullopt;
  return ContentRange{*first, parse_whole_number(text.substr(slash + 1))};
}

}  // namespace

Blob::Blob(std::string url, uint64_t size, std::string version)
    : url_(std::move(url)), size_(size), version_(std::move(version)), cache_(std::make_unique<ReadCache>(*this)) {}

Blob::~Blob() = default;

InputError Blob::changed() const { return {Code{"source-changed"}, url_, "was replaced during the run; run again"}; }

uint64_t Blob::start_of_body(const http::Response& head, uint64_t wanted) const {
  const auto fault = [&](std::string_view cause) { return http::PassingFault(http::kServerError, url_, cause); };
  if (head.header("content-encoding").value_or("identity") != "identity") {
    throw fault("the server compresses what it was asked to send as it is");
  }
  uint64_t start = 0;
  if (head.status == 206) {
    const auto range = parse_content_range(head.header("content-range").value_or(""));
    if (range && range->total.value_or(size_) != size_) throw changed();
    if (!range || range->first > wanted) throw fault("the server sends another range than it was asked for");
    start = range->first;
  } else {
    // A proxy's page has the status 200 too. Each store compares an ETag with the one that it knows.
    const auto length = head.header("content-length");
    const bool is_the_file = length ? parse_whole_number(*length) == size_ : head.header("etag").has_value();
    if (head.status != 200 || !is_the_file) throw fault("the server answers with something other than this file");
  }
  if (wanted - start > kMostSkippedBytes) throw fault("the server ignores ranges, so download the file first");
  return start;
}

void Blob::fetch(uint64_t offset, uint64_t size, const Sink& sink) const {
  const uint64_t end = offset + size;
  if (end > size_ || end < offset) {
    throw InputError(url_, "ends before byte {}; the file is truncated, so upload it again", end);
  }
  uint64_t attempt_began = offset;
  const auto attempt = [&] {
    attempt_began = offset;
    if (offset == end) return;
    std::optional<uint64_t> position;
    get(fmt::format("bytes={}-{}", offset, end - 1), [&](const http::Response& head, std::string_view bytes) {
      const uint64_t first = position ? *position : start_of_body(head, offset);
      position = first + bytes.size();
      if (*position > offset && offset < end) {
        const std::string_view wanted = bytes.substr(offset - first, end - offset);
        sink(offset, wanted);
        offset += wanted.size();
      }
      return *position <= end;
    });
    if (offset < end) throw http::PassingFault(http::kNetworkFailure, url_, "the server's answer ends early");
  };
  with_final_errors([&] {
    http::with_retries(attempt,
                       [&] { return offset - attempt_began >= std::min(kLeastAdvanceBytes, 1 + (end - offset) / 4); });
  });
}

void Blob::fetch(uint64_t offset, std::span<std::byte> bytes) const {
  fetch(offset, bytes.size(),
        [&](uint64_t at, std::string_view piece) { std::memcpy(&bytes[at - offset], piece.data(), piece.size()); });
}

std::string bare_etag(std::string_view etag) {
  return replace_all(etag.starts_with("W/") ? etag.substr(2) : etag, "\"", "");
}

}  // namespace togguf::io
