#include "io/sha256.h"

#include <fcntl.h>
#include <openssl/evp.h>

#include <array>
#include <memory>

#include "io/file.h"

namespace togguf::io {
namespace {

class Sha256 {
 public:
  Sha256() { require(context_ ? EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) : 0); }

  void add(const void* bytes, size_t size) { require(EVP_DigestUpdate(context_.get(), bytes, size)); }

  std::string finish() {
    std::array<unsigned char, 32> digest = {};
    require(EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr));
    std::string text;
    for (const unsigned char byte : digest) text += fmt::format("{:02x}", byte);
    return text;
  }

 private:
  static void require(int status) {
    if (status != 1) throw Error("OpenSSL cannot compute SHA-256");
  }

  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

}  // namespace

std::string sha256(std::string_view bytes) {
  Sha256 hash;
  hash.add(bytes.data(), bytes.size());
  return hash.finish();
}

std::string sha256_of_file(const Path& path, const std::function<void()>& between_reads) {
  const File file = File::open_to_read(path);
  posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_SEQUENTIAL);
  std::vector<std::byte> buffer(size_t{1} << 20);
  Sha256 hash;
  for (uint64_t at = 0, size = file.size(); at < size; at += buffer.size()) {
    between_reads();
    const auto bytes = std::span(buffer).first(std::min<uint64_t>(buffer.size(), size - at));
    file.read_at(at, bytes);
    hash.add(bytes.data(), bytes.size());
  }
  return hash.finish();
}

}  // namespace togguf::io
