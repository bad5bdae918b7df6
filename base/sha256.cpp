#include "base/sha256.h"

#include <openssl/evp.h>

#include <array>
#include <span>

#include "base/error.h"

namespace togguf {
namespace {

void require_digested(int status) {
  if (status != 1) throw Error(ErrorKind::system, {"no-hash"}, "OpenSSL cannot compute a hash");
}

std::string hexadecimal(std::span<const unsigned char> digest) {
  std::string text;
  for (const unsigned char byte : digest) text += fmt::format("{:02x}", byte);
  return text;
}

}  // namespace

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  require_digested(context_ ? EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) : 0);
}

void Sha256::add(const void* bytes, size_t size) { require_digested(EVP_DigestUpdate(context_.get(), bytes, size)); }

std::string Sha256::finish() {
  std::array<unsigned char, 32> digest = {};
  require_digested(EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr));
  return hexadecimal(digest);
}

std::string sha256(std::string_view bytes) {
  Sha256 hash;
  hash.add(bytes.data(), bytes.size());
  return hash.finish();
}

std::string git_blob_id(std::string_view bytes) {
  const std::string object = fmt::format("blob {}{}{}", bytes.size(), '\0', bytes);
  std::array<unsigned char, 20> digest = {};
  require_digested(EVP_Digest(object.data(), object.size(), digest.data(), nullptr, EVP_sha1(), nullptr));
  return hexadecimal(digest);
}

}  // namespace togguf
