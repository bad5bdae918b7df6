#include <gmock/gmock.h>

#include <atomic>
#include <random>
#include <type_traits>

#include "io/store/http/retry.h"
#include "io/store/http/url.h"
#include "io/store/hub/location.h"
#include "io/store/remote/blob.h"
#include "io/store/remote/read_cache.h"
#include "tests/support/scratch.h"
#include "tests/support/variables.h"

namespace togguf::test {
namespace {

// With a seed, it answers in every way that a server may: from an earlier byte, past the range, or not to its end.
class BlobInMemory final : public io::Blob {
 public:
  explicit BlobInMemory(size_t size, unsigned seed = 0) : Blob("s3://b/k", size, "1"), stored(size, '\0'), seed_(seed) {
    for (size_t at = 0; at < size; at += 61) stored[at] = static_cast<char>(at / 61 % 251 + 1);
  }

  std::string read(uint64_t offset, size_t count) const {
    std::string bytes(count, '?');
    cache().read(offset, std::as_writable_bytes(std::span(bytes)));
    return bytes;
  }

  std::string stored;
  mutable std::atomic<unsigned> requests = 0;
  mutable std::atomic<uint64_t> sent = 0;

 private:
  void get(const std::string& range, const BodyReader& on_body) const override {
    std::mt19937 random(seed_ + ++requests);
    uint64_t first = std::stoull(range.substr(range.find('=') + 1));
    uint64_t end = std::stoull(range.substr(range.find('-') + 1)) + 1;
    const uint64_t way = seed_ == 0 ? 0 : random() % 5;
    if (way == 1) first -= random() % (first + 1);
    if (way == 2) end = size();
    if (way == 3) end -= (end - first) / 2;
    io::http::Response head = {206, {{"content-range", fmt::format("bytes {}-{}/{}", first, end - 1, size())}}, ""};
    if (way == 4) {
      head = {200, {{"content-length", std::to_string(size())}}, ""};
      first = 0;
      end = size();
    }
    while (first < end) {
      const auto piece = std::string_view(stored).substr(first, std::min<uint64_t>(1 + random() % 40000, end - first));
      sent += piece.size();
      first += piece.size();
      if (!on_body(head, piece)) return;
    }
  }

  unsigned seed_;
};

TEST(RemoteReads, GiveTheFilesBytesHoweverTheServerCutsItsAnswers) {
  for (unsigned seed = 1; seed <= 30; ++seed) {
    std::mt19937 random(seed);
    const BlobInMemory blob(seed == 1 ? 20'000'000 : 1 + random() % 600'000, seed);
    for (int read = 0; read < 16; ++read) {
      const uint64_t offset = random() % blob.size();
      const size_t size = (random() % (blob.size() - offset + 1)) >> (read % 2 * 10);
      if (read % 5 == 4) blob.cache().prefetch(offset + size / 2, size);
      ASSERT_TRUE(blob.read(offset, size) == blob.stored.substr(offset, size)) << seed << " " << read;
    }
    EXPECT_THAT(error_of([&] { blob.read(blob.size() - 1, 2); }), testing::HasSubstr("ends before byte"));
  }
}

TEST(RemoteReads, InOrderTakeFewRequestsAndLittleBeyondTheirEnd) {
  constexpr uint64_t kHeaderBytes = 4 << 20;
  const BlobInMemory blob(3 * kHeaderBytes);
  for (uint64_t at = 0; at < kHeaderBytes; at += 1024) blob.read(at, 1024);
  EXPECT_LE(blob.requests.load(), 20U);
  EXPECT_LE(blob.sent.load(), kHeaderBytes * 3 / 2);
}

TEST(RemoteReads, AllOverASmallFileFetchItOnce) {
  const BlobInMemory blob(4 << 20);
  for (uint64_t at = blob.size(); at > 0; at -= 32 << 10) blob.read(at - 8, 8);
  EXPECT_LE(blob.requests.load(), 12U);
}

TEST(Retries, AreBoundedAndSpareOtherErrors) {
  Variables variables;
  variables.set("TOGGUF_HTTP_ATTEMPTS", "3");
  variables.set("TOGGUF_HTTP_BACKOFF", "0");
  int attempts = 0;
  const auto outcome_of = [&attempts](const auto& error) {
    attempts = 0;
    return error_of([&] {
      io::http::with_retries([&] {
        ++attempts;
        throw std::decay_t<decltype(error)>(error);
      });
    });
  };
  EXPECT_EQ(outcome_of(io::http::PassingFault(io::http::kServerError, "x", "503")),
            "x: 503; gave up after 3 attempts [server-error]");
  EXPECT_EQ(attempts, 3);
  EXPECT_THAT(outcome_of(io::http::PassingFault(io::http::kRateLimited, "x", "429", 9000)),
              testing::HasSubstr("9000 s"));
  EXPECT_EQ(attempts, 1);
  EXPECT_EQ(outcome_of(Error("gone")), "gone [bad-input]");
  EXPECT_EQ(attempts, 1);
  variables.set("TOGGUF_HTTP_ATTEMPTS", "many");
  EXPECT_THAT(outcome_of(Error("gone")), testing::HasSubstr("TOGGUF_HTTP_ATTEMPTS"));
}

TEST(Url, ShowsNoSecretInItsOrigin) {
  const io::http::Url url = io::http::Url::parse("https://me:word@Mirror.example:443/a%20b?sig=1").value();
  EXPECT_EQ(url.origin(), "https://mirror.example");
  EXPECT_EQ(io::http::Url::parse("/c?d", url.text()).value().text(), "https://mirror.example/c?d");
  EXPECT_FALSE(io::http::Url::parse("file:///model.gguf"));
}

TEST(HubLocation, IsWrittenAsTheHubsClientWritesIt) {
  const auto parts_of = [](std::string_view url) {
    const io::hub::Location location = io::hub::Location::parse(url);
    return fmt::format("{} | {} | {}", location.repository, location.revision, location.name);
  };
  EXPECT_EQ(parts_of("hf://a/b"), "a/b | main | ");
  EXPECT_EQ(parts_of("hf://a/b/"), "a/b | main | ");
  EXPECT_EQ(parts_of("hf://a/b@v1.0/c/d@e f.gguf"), "a/b | v1.0 | c/d@e f.gguf");
  EXPECT_EQ(parts_of("hf://a/b@refs/pr/12/c"), "a/b | refs/pr/12 | c");
  EXPECT_EQ(parts_of("hf://models/a/b@x%2Fy"), "a/b | x/y | ");
  EXPECT_EQ(parts_of("hf://datasets/a/b/c"), "datasets/a/b | main | c");
  for (const char* url : {"hf://", "hf://a", "hf://a/", "hf:///b", "hf://a/b@", "hf://a/b/../c", "hf://a/b@%2E%2E"}) {
    EXPECT_THAT(error_of([&] { parts_of(url); }), testing::HasSubstr("[bad-usage]")) << url;
  }
}

}  // namespace
}  // namespace togguf::test
