#include "io/store/hub/client.h"

#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "io/os/file.h"
#include "io/store/http/retry.h"
#include "io/store/http/url.h"
#include "io/store/hub_cache.h"
#include "io/store/remote/blob.h"

namespace togguf::io::hub {
namespace {

bool is_switched_on(const char* variable) {
  const std::string value = upper_case(http::environment_value(variable).value_or(""));
  return value == "1" || value == "ON" || value == "YES" || value == "TRUE";
}

// The token and where it is from, in huggingface_hub's order.
std::pair<std::string, std::string> find_token() {
  constexpr uint64_t kMostTokenBytes = 64 << 10;
  if (is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return {};
  for (const char* variable : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    const std::string token(trim(http::environment_value(variable).value_or("")));
    if (!token.empty()) return {token, variable};
  }
  const Path file = hub_token_path();
  if (std::error_code absent; !std::filesystem::exists(file, absent)) return {};
  return {std::string(trim(read_text(file, kMostTokenBytes))), file.string()};
}

bool is_redirect(const http::Response& response) { return response.status / 100 == 3 && response.header("location"); }

std::optional<uint64_t> number_in(const http::Response& response, std::string_view header) {
  return parse_whole_number(response.header(header).value_or(""));
}

// Nothing for a proxy's page, which has the status 200 and a length too.
std::optional<uint64_t> length_of_file(const http::Response& response) {
  const bool is_file = response.status == 200 && (response.header("etag") || response.header("x-repo-commit"));
  return is_file ? number_in(response, "content-length") : std::nullopt;
}

// A missing repository or revision has a code of its own, and a mirror sends none.
bool means_no_such_file(const http::Response& response) {
  return response.status == 404 && response.header("x-error-code").value_or("EntryNotFound") == "EntryNotFound";
}

// `Link: <URL>; rel="next"`
std::string next_page(const http::Response& response) {
  const std::string link = response.header("link").value_or("");
  const size_t end = link.rfind('>', link.find("rel=\"next\""));
  const size_t start = link.rfind('<', end);
  if (link.find("rel=\"next\"") == std::string::npos || end == std::string::npos || start == std::string::npos)
    return "";
  return link.substr(start + 1, end - start - 1);
}

}  // namespace

bool is_offline() { return is_switched_on("HF_HUB_OFFLINE") || is_switched_on("TRANSFORMERS_OFFLINE"); }

Client::Client(Location location) : location_(std::move(location)) {
  const std::string written = http::environment_value("HF_ENDPOINT").value_or("https://huggingface.co");
  const auto endpoint = http::Url::parse(written);
  if (!endpoint) throw Error(Code{"bad-endpoint"}, "HF_ENDPOINT is no http:// or https:// URL");
  origin_ = endpoint->origin();
  endpoint_ = written.substr(0, written.find_last_not_of('/') + 1);
  std::tie(token_, token_source_) = find_token();
}

std::string Client::resolve_url(const std::string& revision, const std::string& name) const {
  return fmt::format("{}/{}/resolve/{}/{}", endpoint_, location_.repository, http::percent_encode(revision),
                     http::percent_encode_path(name));
}

bool Client::is_own(const std::string& url) const {
  const auto parsed = http::Url::parse(url);
  return parsed && parsed->origin() == origin_;
}

http::Response Client::follow(const std::string& subject, http::Request& request,
                              const std::function<bool(const http::Response&)>& ends_here) const {
  constexpr int kMostRedirects = 10;
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    http::Request sent = request;
    sent.timeout_variable = "HF_HUB_DOWNLOAD_TIMEOUT";
    if (!token_.empty() && is_own(sent.url)) sent.headers.emplace_back("Authorization", "Bearer " + token_);
    http::Response response = http::send_once(subject, sent);
    http::require_no_passing_fault(subject, response);
    if (!is_redirect(response)) return response;
    const auto next = http::Url::parse(response.header("location").value_or(""), request.url);
    if (!next || (next->scheme == "http" && origin_.starts_with("https:"))) {
      throw InputError(Code{"bad-endpoint"}, subject, "the server redirects to an address that is not {}",
                       next ? "https://" : "a web address");
    }
    request.url = next->text();
    if (ends_here && ends_here(response)) return response;
  }
  throw InputError(Code{"bad-endpoint"}, subject, "the server redirects more than {} times", kMostRedirects);
}

void Client::refuse(const std::string& subject, const http::Response& response) const {
  constexpr size_t kMostQuoted = 300;
  const std::string code = response.header("x-error-code").value_or("");
  std::string said = response.header("x-error-message").value_or("");
  if (!token_.empty()) said = replace_all(said, token_, "***");
  const std::string page = origin_ + "/" + location_.repository;
  const std::string log_in = "log in with `hf auth login` or set HF_TOKEN";
  if (code == "GatedRepo") {
    throw InputError(Code{"gated-repository"}, subject, "the repository is gated; ask for access at {}, {}", page,
                     token_.empty()
                         ? "then " + log_in
                         : "and check that the token from " + token_source_ + " may read gated repositories");
  }
  if (code == "RevisionNotFound") {
    throw InputError(Code{"not-found"}, subject, "the repository has no branch, tag or commit '{}'",
                     location_.revision);
  }
  if (response.status == 401 && !token_.empty() && code != "RepoNotFound") {
    throw InputError(Code{"no-access"}, subject, "{} refuses the token from {}; {}", origin_, token_source_, log_in);
  }
  // The Hub does not tell a private repository from a missing one.
  if (code == "RepoNotFound" || response.status == 401 || response.status == 404) {
    throw InputError(Code{"not-found"}, subject, "{} has no such repository, or it is private; check the name, and {}",
                     origin_, token_.empty() ? log_in : "that the token from " + token_source_ + " may read it");
  }
  throw InputError(Code{response.status == 403 ? "no-access" : "store-refused"}, subject, "{} answers {}{}{}{}",
                   origin_, response.status, said.empty() ? "" : ": ", said.substr(0, kMostQuoted),
                   response.status != 403 ? ""
                   : token_.empty()       ? "; " + log_in
                                          : "; check what the token from " + token_source_ + " may read");
}

// Without a Range header, for which the link would then be signed.
Resolved Client::resolve_once(const std::string& revision, const std::string& name) const {
  const std::string subject = location_.url_of(name);
  Resolved resolved;
  const auto note = [&resolved](const http::Response& response) {
    if (resolved.commit.empty()) resolved.commit = response.header("x-repo-commit").value_or("");
    if (resolved.etag.empty()) resolved.etag = bare_etag(response.header("x-linked-etag").value_or(""));
    resolved.size = number_in(response, "x-linked-size");
    if (!resolved.size) resolved.size = length_of_file(response);
    return resolved.size.has_value();
  };
  http::Request request = {.method = "HEAD", .url = resolve_url(revision, name)};
  http::Response response = follow(subject, request, note);
  note(response);
  const bool is_elsewhere = !is_own(request.url);
  // A link may be signed for GET alone, and an answer to HEAD need have no length.
  if (!resolved.size && (response.ok() || response.status == 405 || (is_elsewhere && response.status == 403))) {
    request = {.url = request.url, .headers = {{"Range", "bytes=0-0"}}, .on_body = [](auto&&...) { return false; }};
    response = follow(subject, request, note);
    const std::string range = response.header("content-range").value_or("");
    if (!note(response) && !range.empty()) resolved.size = parse_whole_number(range.substr(range.find('/') + 1));
  }
  if (resolved.size && (response.status < 400 || response.status == 416)) {
    if (resolved.etag.empty() && response.ok() && is_own(request.url))
      resolved.etag = bare_etag(response.header("etag").value_or(""));
    resolved.link = request.url;
    return resolved;
  }
  if (response.ok())
    throw http::PassingFault(http::kServerError, subject, "the server answers with something other than this file");
  if (means_no_such_file(response) && (!is_elsewhere || response.header("x-error-code"))) {
    return {.commit = resolved.commit, .size = std::nullopt};
  }
  refuse(subject, response);
}

Resolved Client::resolve(const std::string& revision, const std::string& name) const {
  Resolved resolved;
  http::with_retries([&] { resolved = resolve_once(revision, name); });
  return resolved;
}

http::Response Client::get_listing(const std::string& url) const {
  http::Response response;
  http::with_retries([&] {
    http::Request request = {.url = url};
    response = follow(location_.url_of(""), request);
  });
  return response;
}

std::optional<FileList> Client::list() const {
  const http::Response response = get_listing(fmt::format("{}/api/{}/revision/{}", endpoint_, location_.kind_and_id(),
                                                          http::percent_encode(location_.revision)));
  if (response.header("x-error-code")) return std::nullopt;  // resolving a file will meet the same refusal
  try {
    const Json model = Json::parse(response.ok() ? response.body : "{}", "the listing");
    FileList list = {.commit = model.get<std::string>("sha", ""), .names = {}};
    for (const Json& file : model.at("siblings").elements()) list.names.insert(file.get<std::string>("rfilename"));
    if (!list.names.empty()) return list;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): some mirrors have only the other listing
  }
  return list_by_tree();
}

std::optional<FileList> Client::list_by_tree() const {
  constexpr int kMostPages = 200;
  FileList list;
  std::string url = fmt::format("{}/api/{}/tree/{}?recursive=true", endpoint_, location_.kind_and_id(),
                                http::percent_encode(location_.revision));
  // A mirror may pass on the address of the next page at the Hub itself.
  for (int page = 0; page < kMostPages && is_own(url); ++page) {
    const http::Response response = get_listing(url);
    if (!response.ok()) return std::nullopt;
    try {
      const Json entries = Json::parse(response.body, "the listing");
      for (const Json& entry : entries.elements()) {
        if (entry.get<std::string>("type", "file") == "file") list.names.insert(entry.get<std::string>("path"));
      }
    } catch (const Error&) {
      return std::nullopt;
    }
    url = next_page(response);
  }
  return list.names.empty() ? std::nullopt : std::optional(list);
}

}  // namespace togguf::io::hub
