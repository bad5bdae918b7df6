#include "io/store/http/http.h"

#include <curl/curl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <ctime>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <new>
#include <span>
#include <system_error>

#include "base/stopwatch.h"
#include "base/text.h"
#include "io/os/file.h"
#include "io/store/http/retry.h"
#include "io/store/http/url.h"

namespace togguf::io::http {
namespace {

constexpr long kSocketBufferBytes = 512 << 10;
constexpr int kPollMilliseconds = 50;  // how soon a stop is seen
constexpr uint64_t kLeastProgressBytes = 1024;
constexpr size_t kMostHeaders = 1000;
constexpr size_t kErrorBodyBytes = 64 << 10;

// A multi handle holds the connection. Unlike curl_easy_perform, it lets its caller look at the stop flags.
using Connection = std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)>;

class IdleConnections {
 public:
  // Never destroyed: at exit, the TLS library may be gone before it.
  static IdleConnections& all() {
    static auto* const instance = new IdleConnections;
    return *instance;
  }

  Connection take(const std::string& origin) {
    const std::lock_guard lock(mutex_);
    if (auto node = by_origin_.extract(origin)) return std::move(node.mapped());
    Connection made(curl_multi_init(), curl_multi_cleanup);
    if (!made) throw std::bad_alloc();
    return made;
  }

  void keep(const std::string& origin, Connection connection) {
    constexpr size_t kMostIdle = 128;
    const std::lock_guard lock(mutex_);
    if (by_origin_.size() < kMostIdle) by_origin_.emplace(origin, std::move(connection));
  }

 private:
  IdleConnections() { curl_global_init(CURL_GLOBAL_DEFAULT); }

  std::mutex mutex_;
  std::multimap<std::string, Connection> by_origin_;
};

std::optional<std::string> first_set(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (auto value = environment_value(name)) return value;
  }
  return std::nullopt;
}

// Nothing where libcurl's own serves. The libcurl in a Python wheel knows only the path of the system that built it.
std::optional<std::string> ca_bundle_of_machine() {
  if (auto named = first_set({"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"})) return named;
  const char* own = curl_version_info(CURLVERSION_NOW)->cainfo;
  if (own == nullptr || access(own, F_OK) == 0) return std::nullopt;
  // Debian's, Red Hat's newer and older ones, and SUSE's.
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
                           "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}) {
    if (access(path, F_OK) == 0) return path;
  }
  return std::nullopt;
}

class Exchange {
 public:
  Exchange(const std::string& subject, const Request& request, Url url)
      : subject_(subject),
        request_(request),
        url_(std::move(url)),
        connection_(IdleConnections::all().take(url_.origin())) {}
  ~Exchange() {
    curl_multi_remove_handle(connection_.get(), easy_.get());
    IdleConnections::all().keep(url_.origin(), std::move(connection_));
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;

  Response run() {
    if (!easy_) throw std::bad_alloc();
    set_transport();
    set_message();
    const CURLcode result = transfer();
    if (callback_error_) std::rethrow_exception(callback_error_);
    if (result != CURLE_OK && !has_enough_) fail(result);
    return std::move(response_);
  }

 private:
  template <typename Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(easy_.get(), option, value);
  }

  void set_transport() {
    set(CURLOPT_URL, request_.url.c_str());
    set(CURLOPT_PATH_AS_IS, 1L);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_TCP_KEEPALIVE, 1L);
    set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});  // each range has a connection of its own
    set(CURLOPT_BUFFERSIZE, kSocketBufferBytes);
    set(CURLOPT_UPLOAD_BUFFERSIZE, kSocketBufferBytes);
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_ERRORBUFFER, reason_.data());
    // libcurl reads the other proxy variables itself, and none for certificates.
    if (url_.scheme == "http") {
      if (const auto proxy = first_set({"http_proxy", "HTTP_PROXY"})) set(CURLOPT_PROXY, proxy->c_str());
    }
    const auto bundle = request_.ca_bundle.empty() ? ca_bundle_of_machine() : request_.ca_bundle;
    for (const CURLoption option : {CURLOPT_CAINFO, CURLOPT_PROXY_CAINFO}) {
      if (bundle) set(option, bundle->c_str());
    }
    if (const auto folder = environment_value("SSL_CERT_DIR")) set(CURLOPT_CAPATH, folder->c_str());
  }

  void set_message() {
    set(CURLOPT_USERAGENT, "togguf/" TOGGUF_VERSION);
    add_header("Accept-Encoding", "identity");
    for (const auto& [name, value] : request_.headers) add_header(name, value);
    if (request_.method == "HEAD") set(CURLOPT_NOBODY, 1L);
    if (request_.method == "PUT" || request_.method == "POST") {
      set(CURLOPT_UPLOAD, 1L);
      set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(body_size()));
      set(CURLOPT_READFUNCTION, &callback<&Exchange::give_body, CURL_READFUNC_ABORT>);
      set(CURLOPT_READDATA, this);
    }
    set(CURLOPT_CUSTOMREQUEST, request_.method.c_str());
    set(CURLOPT_HTTPHEADER, header_list_.get());
    set(CURLOPT_HEADERFUNCTION, &callback<&Exchange::take_header, 0>);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, &callback<&Exchange::take_body, 0>);
    set(CURLOPT_WRITEDATA, this);
  }

  void add_header(const std::string& name, const std::string& value) {
    if (value.find_first_of(std::string_view("\r\n\0", 3)) != std::string::npos) {
      throw InputError(subject_, "cannot be requested, because the value for the header {} has a line break", name);
    }
    const std::string line = value.empty() ? name + ";" : name + ": " + value;
    header_list_.reset(curl_slist_append(header_list_.release(), line.c_str()));
    if (!header_list_) throw std::bad_alloc();
  }

  CURLcode transfer() {
    const double timeout = Patience::from_environment(request_.timeout_variable).timeout_seconds;
    curl_multi_add_handle(connection_.get(), easy_.get());
    Stopwatch idle;
    for (uint64_t counted = 0;;) {
      StopScope::throw_if_stopped();
      int running = 0;
      if (curl_multi_perform(connection_.get(), &running) != CURLM_OK) throw std::bad_alloc();
      if (const CURLMsg* done = curl_multi_info_read(connection_.get(), &running)) return done->data.result;
      if (sent_ + received_ >= counted + kLeastProgressBytes) {
        counted = sent_ + received_;
        idle = {};
      }
      if (idle.seconds() > timeout) {
        throw PassingFault(kNetworkTimeout, subject_, fmt::format("{} was silent for {} s", url_.origin(), timeout));
      }
      curl_multi_poll(connection_.get(), nullptr, 0, kPollMilliseconds, nullptr);
    }
  }

  // No exception may pass through libcurl.
  template <size_t (Exchange::*kMethod)(std::span<char>), size_t kAbort>
  static size_t callback(char* bytes, size_t size, size_t count, void* self) {
    auto* exchange = static_cast<Exchange*>(self);
    try {
      return (exchange->*kMethod)({bytes, size * count});
    } catch (...) {
      exchange->callback_error_ = std::current_exception();
      return kAbort;
    }
  }

  uint64_t body_size() const {
    return request_.file_body.file != nullptr ? request_.file_body.size : request_.body.size();
  }

  size_t give_body(std::span<char> room) {
    room = room.first(std::min<uint64_t>(room.size(), body_size() - sent_));
    if (const FileSpan& from = request_.file_body; from.file != nullptr) {
      from.file->read_at(from.offset + sent_, std::as_writable_bytes(room));
    } else {
      request_.body.copy(room.data(), room.size(), sent_);
    }
    sent_ += room.size();
    return room.size();
  }

  size_t take_header(std::span<char> bytes) {
    const std::string_view line(bytes.data(), bytes.size());
    if (++header_count_ > kMostHeaders) throw InputError(subject_, "{} sends endless headers", url_.origin());
    if (line.starts_with("HTTP/")) {
      long status = 0;
      curl_easy_getinfo(easy_.get(), CURLINFO_RESPONSE_CODE, &status);
      response_ = {.status = static_cast<int>(status), .headers = {}, .body = {}};
    } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      response_.headers.emplace_back(lower_case(line.substr(0, colon)), trim(line.substr(colon + 1)));
    }
    return bytes.size();
  }

  size_t take_body(std::span<char> bytes) {
    received_ += bytes.size();
    if (response_.ok() && request_.on_body) {
      has_enough_ = !request_.on_body(response_, {bytes.data(), bytes.size()});
    } else if (response_.ok() && received_ > request_.body_limit) {
      throw InputError(subject_, "{} answers with more than {}", url_.origin(), format_bytes(request_.body_limit));
    } else {
      response_.body.append(bytes.data(), bytes.size());
      has_enough_ = !response_.ok() && received_ > kErrorBodyBytes;
    }
    return has_enough_ ? 0 : bytes.size();
  }

  // libcurl's own reason is quoted for certificates alone: for a proxy, it may hold the password.
  [[noreturn]] void fail(CURLcode result) const {
    const std::string start = subject_ + ": " + url_.origin() + ": ";
    if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE) {
      throw Error(ErrorKind::system, {"untrusted-certificate"},
                  start + reason_.data() + "; SSL_CERT_FILE can name the certificates to trust");
    }
    std::string cause = curl_easy_strerror(result);
    if (result == CURLE_UNSUPPORTED_PROTOCOL || result == CURLE_URL_MALFORMAT || result == CURLE_NOT_BUILT_IN) {
      throw Error(ErrorKind::system, {"bad-endpoint"}, start + cause + "; check the endpoint and any proxy");
    }
    long number = 0;
    curl_easy_getinfo(easy_.get(), CURLINFO_OS_ERRNO, &number);
    if (number != 0) cause += " (" + std::generic_category().message(static_cast<int>(number)) + ")";
    curl_easy_getinfo(easy_.get(), CURLINFO_HTTP_CONNECTCODE, &number);
    if (number >= 300) cause = fmt::format("the proxy answers {}", number);
    if (number == 403 || number == 407) throw Error(ErrorKind::system, {"proxy-refused"}, start + cause);
    throw PassingFault(result == CURLE_OPERATION_TIMEDOUT ? kNetworkTimeout : kNetworkFailure, subject_,
                       url_.origin() + ": " + cause);
  }

  const std::string& subject_;
  const Request& request_;
  Url url_;
  Connection connection_;
  std::array<char, CURL_ERROR_SIZE> reason_ = {};
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> header_list_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy_{curl_easy_init(), curl_easy_cleanup};
  Response response_;
  uint64_t sent_ = 0;
  uint64_t received_ = 0;
  size_t header_count_ = 0;
  bool has_enough_ = false;
  std::exception_ptr callback_error_;
};

// Retry-After has seconds or a date. The Hub sends `RateLimit: "resolvers";r=0;t=55` instead, on every response.
double asked_wait_seconds(const Response& response) {
  if (const auto after = response.header("retry-after")) {
    if (const auto seconds = parse_whole_number(*after)) return static_cast<double>(*seconds);
    return std::max(0.0, std::difftime(curl_getdate(after->c_str(), nullptr), std::time(nullptr)));
  }
  if (response.status != 429) return 0;
  for (const std::string& field : split(response.header("ratelimit").value_or(""), ';')) {
    if (trim(field).starts_with("t="))
      return static_cast<double>(parse_whole_number(trim(field).substr(2)).value_or(0));
  }
  return 0;
}

}  // namespace

std::optional<std::string> Response::header(std::string_view lower_case_name) const {
  for (const auto& [name, value] : headers) {
    if (name == lower_case_name) return value;
  }
  return std::nullopt;
}

Response send_once(const std::string& subject, const Request& request) {
  auto url = Url::parse(request.url);
  if (!url) throw InputError(Code{"bad-endpoint"}, subject, "its server's address is no http:// or https:// URL");
  return Exchange(subject, request, std::move(*url)).run();
}

void require_no_passing_fault(const std::string& subject, const Response& response, std::string_view detail) {
  const int status = response.status;
  if (status != 408 && status != 429 && (status / 100 != 5 || status == 501)) return;
  throw PassingFault(status == 429 ? kRateLimited : kServerError, subject,
                     fmt::format("the server answers {}{}{}{}", status, status == 429 ? ", too many requests" : "",
                                 detail.empty() ? "" : ": ", detail),
                     asked_wait_seconds(response));
}

Response send(const std::string& subject, const std::function<Request()>& prepare,
              const std::function<void(const Response&)>& check) {
  Response response;
  with_retries([&] {
    response = send_once(subject, prepare());
    if (check) check(response);
    require_no_passing_fault(subject, response);
  });
  return response;
}

std::optional<std::string> environment_value(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

}  // namespace togguf::io::http
