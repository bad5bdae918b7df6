#include "io/store/s3/signature.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/sha256.h"
#include "base/text.h"
#include "io/store/http/url.h"

namespace togguf::io::s3 {
namespace {

std::string hmac_sha256(std::string_view key, std::string_view text) {
  std::string digest(32, '\0');
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), reinterpret_cast<const unsigned char*>(text.data()),
           text.size(), reinterpret_cast<unsigned char*>(digest.data()), nullptr) == nullptr) {
    throw Error(ErrorKind::system, {"no-hash"}, "OpenSSL cannot compute a signature");
  }
  return digest;
}

std::string with_single_spaces(std::string_view text) {
  std::string result(trim(text));
  result.erase(std::unique(result.begin(), result.end(), [](char a, char b) { return a == ' ' && b == ' '; }),
               result.end());
  return result;
}

}  // namespace

std::string query_string(const Fields& query) {
  Fields encoded;
  for (const auto& [name, value] : query) encoded[http::percent_encode(name)] = http::percent_encode(value);
  std::string text;
  for (const auto& [name, value] : encoded) text += fmt::format("{}{}={}", text.empty() ? "" : "&", name, value);
  return text;
}

void sign(const Signable& request, const Credentials& credentials, Fields& headers) {
  std::tm parts = {};
  std::array<char, 32> buffer = {};
  std::strftime(buffer.data(), buffer.size(), "%Y%m%dT%H%M%SZ", gmtime_r(&request.time, &parts));
  const std::string moment = buffer.data();
  headers["x-amz-date"] = moment;
  headers["x-amz-content-sha256"] = request.body_sha256;
  if (!credentials.token.empty()) headers["x-amz-security-token"] = credentials.token;

  std::vector<std::string> names;
  std::string lines;
  for (const auto& [name, value] : headers) {
    names.push_back(name);
    lines += fmt::format("{}:{}\n", name, with_single_spaces(value));
  }
  const std::string canonical = fmt::format("{}\n{}\n{}\n{}\n{}\n{}", request.method, request.path, request.query,
                                            lines, join(names, ";"), request.body_sha256);
  const std::vector<std::string> scope = {moment.substr(0, 8), std::string(request.region), "s3", "aws4_request"};
  std::string key = "AWS4" + credentials.secret;
  for (const std::string& step : scope) key = hmac_sha256(key, step);
  std::string signature;
  for (const unsigned char byte :
       hmac_sha256(key, fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", moment, join(scope, "/"), sha256(canonical)))) {
    signature += fmt::format("{:02x}", byte);
  }
  headers["authorization"] = fmt::format("AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}",
                                         credentials.key_id, join(scope, "/"), join(names, ";"), signature);
}

}  // namespace togguf::io::s3
