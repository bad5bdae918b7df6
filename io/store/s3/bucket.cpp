#include "io/store/s3/bucket.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/sha256.h"
#include "base/text.h"
#include "io/store/http/retry.h"
#include "io/store/http/url.h"

namespace togguf::io::s3 {
namespace {

std::string error_field(const http::Response& response, const char* name) {
  const std::optional<Xml> answer = Xml::parse(response.body);
  return answer && answer->name() == "Error" ? answer->text(name) : "";
}

std::string header_of(const http::Request& request, std::string_view name) {
  const auto found = std::ranges::find(request.headers, name, &http::Headers::value_type::first);
  return found == request.headers.end() ? "" : found->second;
}

bool is_any_of(std::string_view code, std::initializer_list<std::string_view> codes) {
  return std::ranges::count(codes, code) > 0;
}

std::string with_quotes(const std::string& etag) { return etag.ends_with('"') ? etag : '"' + etag + '"'; }

}  // namespace

std::string error_code_in(const http::Response& response) { return error_field(response, "Code"); }

Bucket::Bucket(std::string name) : Bucket(std::move(name), Profile::load()) {}

Bucket::Bucket(std::string name, const Profile& profile)
    : name_(std::move(name)), endpoint_(profile), credentials_(profile), region_(endpoint_.region()) {}

std::string Bucket::region() const {
  const std::lock_guard lock(mutex_);
  return region_;
}

http::Request Bucket::signed_request(const Call& call) const {
  const std::string region = this->region();
  const Address address = endpoint_.address_of(name_, region);
  const std::string path = call.key.empty() && !address.path.empty()
                               ? address.path
                               : address.path + "/" + http::percent_encode_path(call.key);
  const std::string query = query_string(call.query);
  Fields headers = call.headers;
  headers["host"] = address.host;
  if (const std::optional<Credentials> credentials = credentials_.current()) {
    const std::string digest = call.file_body.file != nullptr ? call.file_body_sha256 : sha256(call.body);
    sign({call.method, path, query, digest, region, std::time(nullptr)}, *credentials, headers);
  }
  return {.method = call.method,
          .url = fmt::format("{}://{}{}{}{}", address.scheme, address.host, path, query.empty() ? "" : "?", query),
          .headers = {headers.begin(), headers.end()},
          .body = call.body,
          .file_body = call.file_body,
          .ca_bundle = endpoint_.ca_bundle().value_or("")};
}

// Only a region's name is taken from a redirect, so the credentials never go to a host of the server's choosing.
bool Bucket::learns_from(const http::Request& sent, const http::Response& response) const {
  if (response.status != 301 && response.status != 307 && response.status != 400 && response.status != 403)
    return false;
  const std::string region = response.header("x-amz-bucket-region").value_or(error_field(response, "Region"));
  const std::string authorization = header_of(sent, "authorization");
  if (is_region(region)) {
    const std::lock_guard lock(mutex_);
    const bool is_news = std::exchange(region_, region) != region;
    // Another thread may have learned it since this request was signed.
    if (is_news || (!authorization.empty() && authorization.find("/" + region + "/s3/") == std::string::npos))
      return true;
  }
  // The answer to a HEAD has no body to say why.
  const bool may_have_expired =
      sent.method == "HEAD" || is_any_of(error_code_in(response), {"ExpiredToken", "TokenRefreshRequired",
                                                                   "InvalidToken", "InvalidAccessKeyId"});
  const std::optional<Credentials> now = credentials_.current();
  if (!may_have_expired || !now) return false;
  const bool are_others = header_of(sent, "x-amz-security-token") != now->token ||
                          authorization.find("=" + now->key_id + "/") == std::string::npos;
  return are_others || credentials_.renew(*now);
}

std::string Bucket::reason_in(const http::Response& response) const {
  constexpr size_t kMostQuoted = 300;
  const std::string code = error_code_in(response);
  std::string reason = code.empty() ? "" : fmt::format("{} ({})", code, error_field(response, "Message"));
  if (const std::optional<Credentials> credentials = credentials_.current()) {
    for (const std::string& secret : {credentials->secret, credentials->token}) {
      if (!secret.empty()) reason = replace_all(reason, secret, "***");
    }
  }
  return reason.substr(0, kMostQuoted);
}

void Bucket::throw_if_passing(const Call& call, const http::Request& sent, const http::Response& response) const {
  if (response.ok() && !call.expects_xml) return;
  const std::string subject = url_of(call.key);
  const std::string code = error_code_in(response);
  if (response.ok() && !Xml::parse(response.body)) {
    throw http::PassingFault(http::kServerError, subject, "the server's answer is not whole XML");
  }
  if (response.ok() && code.empty()) return;
  const std::string reason = reason_in(response);
  if (code == "SlowDown" && !response.header("retry-after")) {
    throw http::PassingFault(http::kRateLimited, subject, "the server answers " + reason);
  }
  // The bucket is full, whatever the status says.
  if (response.status != 507) http::require_no_passing_fault(subject, response, reason);
  if (learns_from(sent, response) ||
      is_any_of(code, {"RequestTimeout", "InternalError", "ServiceUnavailable", "OperationAborted", "IncompleteBody",
                       "BadDigest", "XAmzContentSHA256Mismatch", "ConditionalRequestConflict"})) {
    throw http::PassingFault(http::kServerError, subject,
                             fmt::format("the server answers {} {}", response.status, reason));
  }
}

Error Bucket::refusal(const Call& call, const http::Response& response) const {
  const std::string subject = url_of(call.key);
  const std::string code = error_code_in(response);
  const std::string answer(trim(fmt::format("the server answers {} {}", response.status, reason_in(response))));
  const auto error = [&](ErrorKind kind, const char* name, std::string_view cause) {
    return Error(kind, {name}, fmt::format("{}: {}", subject, cause));
  };
  if (code == "NoSuchBucket") {
    const Address address = endpoint_.address_of(name_, region());
    return error(ErrorKind::input, "not-found",
                 fmt::format("there is no bucket '{}' at {}://{}", name_, address.scheme, address.host));
  }
  if (code == "NoSuchUpload") {
    return error(ErrorKind::input, "output-busy", "its upload was aborted, as another run on the same output does");
  }
  if (response.status == 404) return error(ErrorKind::input, "not-found", "there is no such object");
  if (response.status == 412)
    return error(ErrorKind::input, "source-changed", "was replaced during the run; run again");
  if (response.status == 507) return error(ErrorKind::system, "no-space", answer);
  if (code == "RequestTimeTooSkewed") {
    return error(ErrorKind::system, "no-access", answer + "; set this machine's clock");
  }
  if (response.status == 401 || response.status == 403 || is_any_of(code, {"ExpiredToken", "InvalidToken"})) {
    const std::string origin = credentials_.origin();
    return error(
        ErrorKind::input, "no-access",
        origin.empty()
            ? answer + "; there are no credentials, so set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
            : fmt::format("{}; check the credentials from {}, and what the bucket allows them", answer, origin));
  }
  return error(ErrorKind::input, "store-refused",
               response.status / 100 == 3 ? answer + "; check AWS_REGION and AWS_ENDPOINT_URL" : answer);
}

http::Response Bucket::send(const Call& call, std::initializer_list<int> tolerated) const {
  http::Response response;
  http::with_retries([&] {
    http::Request request = signed_request(call);
    response = http::send_once(url_of(call.key), request);
    // To learn the region is no fault, and needs no wait.
    if (!response.ok() && learns_from(request, response)) {
      request = signed_request(call);
      response = http::send_once(url_of(call.key), request);
    }
    throw_if_passing(call, request, response);
  });
  const bool is_good = response.ok() && (!call.expects_xml || error_code_in(response).empty());
  if (!is_good && std::ranges::count(tolerated, response.status) == 0) throw refusal(call, response);
  return response;
}

Xml Bucket::send_for_xml(Call call) const {
  call.expects_xml = true;
  return Xml::parse(send(call).body).value();  // NOLINT(bugprone-unchecked-optional-access): send() has parsed it
}

std::optional<Object> Bucket::head(const std::string& key) const {
  const http::Response response = send({.method = "HEAD", .key = key}, {404});
  if (!response.ok()) return std::nullopt;
  const auto size = parse_whole_number(response.header("content-length").value_or(""));
  const auto etag = response.header("etag");
  if (!size || !etag)
    throw InputError(Code{"store-refused"}, url_of(key), "the server gives no size or ETag, as S3 would");
  Object object = {key, *size, with_quotes(*etag)};
  constexpr std::string_view kPrefix = "x-amz-meta-";
  for (const auto& [name, value] : response.headers) {
    if (name.starts_with(kPrefix)) object.metadata[name.substr(kPrefix.size())] = value;
  }
  return object;
}

Listing Bucket::list(const std::string& prefix, bool by_folder) const {
  constexpr size_t kMostEntries = 1'000'000;
  Call call = {.query = {{"list-type", "2"}, {"prefix", prefix}, {"encoding-type", "url"}}};
  if (by_folder) call.query["delimiter"] = "/";
  const auto malformed = [&] {
    return InputError(Code{"store-refused"}, url_of(prefix),
                      "the server's listing is not one of S3; check the endpoint");
  };
  Listing listing;
  for (std::set<std::string> tokens;;) {
    const Xml page = send_for_xml(call);
    if (page.name() != "ListBucketResult") throw malformed();
    const auto decoded = [&page](const std::string& name) {
      return page.text("EncodingType") == "url" ? http::percent_decode(replace_all(name, "+", " ")) : name;
    };
    for (const Xml& entry : page.children("Contents")) {
      const std::optional<uint64_t> size = parse_whole_number(entry.text("Size"));
      if (!size) throw malformed();
      listing.objects.push_back({decoded(entry.text("Key")), *size, with_quotes(entry.text("ETag"))});
    }
    for (const Xml& entry : page.children("CommonPrefixes")) listing.folders.push_back(decoded(entry.text("Prefix")));
    if (page.text("IsTruncated") != "true") return listing;
    const std::string& token = call.query["continuation-token"] = page.text("NextContinuationToken");
    if (token.empty() || !tokens.insert(token).second) throw malformed();
    if (listing.objects.size() + listing.folders.size() + tokens.size() > kMostEntries) {
      throw InputError(url_of(prefix), "has more than the limit of {} objects", kMostEntries);
    }
  }
}

void Bucket::remove(const std::string& key) const { send({.method = "DELETE", .key = key}, {404}); }

}  // namespace togguf::io::s3
