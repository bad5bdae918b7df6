#include "io/store/http/url.h"

#include <curl/curl.h>

#include <memory>
#include <new>

#include "base/text.h"

namespace togguf::io::http {
namespace {

using CurlText = std::unique_ptr<char, decltype(&curl_free)>;

std::string url_part(CURLU* url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  return curl_url_get(url, part, &text, flags) == CURLUE_OK ? CurlText(text, curl_free).get() : "";
}

}  // namespace

std::optional<Url> Url::parse(const std::string& text, const std::string& base) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  if (!base.empty()) curl_url_set(parsed.get(), CURLUPART_URL, base.c_str(), 0);
  if (curl_url_set(parsed.get(), CURLUPART_URL, text.c_str(), 0) != CURLUE_OK) return std::nullopt;
  Url url{.scheme = url_part(parsed.get(), CURLUPART_SCHEME),
          .authority = lower_case(url_part(parsed.get(), CURLUPART_HOST)),
          .path = url_part(parsed.get(), CURLUPART_PATH),
          .query = url_part(parsed.get(), CURLUPART_QUERY)};
  if (url.scheme != "http" && url.scheme != "https") return std::nullopt;
  const std::string port = url_part(parsed.get(), CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);
  if (!port.empty()) url.authority += ":" + port;
  return url;
}

std::string percent_encode(std::string_view text) {
  if (text.empty()) return {};  // to libcurl, a length of 0 means "count it"
  const CurlText encoded(curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  if (!encoded) throw std::bad_alloc();
  return encoded.get();
}

std::string percent_encode_path(std::string_view text) { return replace_all(percent_encode(text), "%2F", "/"); }

std::string percent_decode(std::string_view text) {
  if (text.empty()) return {};
  int size = 0;
  const CurlText decoded(curl_easy_unescape(nullptr, text.data(), static_cast<int>(text.size()), &size), curl_free);
  if (!decoded) throw std::bad_alloc();
  return {decoded.get(), static_cast<size_t>(size)};
}

}  // namespace togguf::io::http
