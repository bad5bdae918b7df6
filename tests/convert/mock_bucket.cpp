#include "tests/convert/mock_bucket.h"

#include <httplib.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "io/store/http/url.h"

namespace togguf::test {

struct MockBucket::Server {
  using Request = httplib::Request;
  using Response = httplib::Response;

  explicit Server(MockBucket& owner) : bucket(owner) {
    const auto handler = [this](const Request& request, Response& response) { serve(request, response); };
    http.Get(".*", handler).Put(".*", handler).Post(".*", handler).Delete(".*", handler);
    http.set_keep_alive_max_count(1).set_tcp_nodelay(true);
    port = http.bind_to_any_port("127.0.0.1");
    listener = std::jthread([this] { http.listen_after_bind(); });
    while (!http.is_running()) std::this_thread::yield();
  }

  static void refuse(Response& response, int status, const std::string& code) {
    response.headers.clear();
    response.status = status;
    response.set_content("<Error><Code>" + code + "</Code></Error>", "application/xml");
  }
  static std::string etag_of(const std::string& bytes) {
    return fmt::format("\"{:x}\"", std::hash<std::string>()(bytes));
  }

  static Object object_in(const Request& request) {
    Object object = {request.body};
    for (const auto& [name, value] : request.headers) {
      if (name.starts_with("x-amz-meta-")) object.metadata[name] = value;
    }
    return object;
  }

  void serve(const Request& request, Response& response) {
    const std::lock_guard lock(mutex);
    const size_t number = bucket.requests++;
    const Fault chosen = bucket.fault ? bucket.fault(number, request.method) : Fault::none;
    const bool has_xml_answer = request.method == "POST" || request.has_header("x-amz-copy-source");
    if (chosen == Fault::denied) return refuse(response, 403, "AccessDenied");
    if (chosen == Fault::error_inside) return refuse(response, has_xml_answer ? 200 : 500, "InternalError");
    if (chosen == Fault::refused) return refuse(response, 503, "SlowDown");
    const std::string key = request.path.substr(std::min<size_t>(request.path.size(), 3));
    if (key.empty()) {
      list(request, response);
    } else if (request.has_param("uploads") || request.has_param("uploadId")) {
      serve_upload(key, request, response);
    } else {
      serve_object(key, request, response);
    }
    if (bucket.after_request) bucket.after_request();
    if (chosen == Fault::lost_answer) refuse(response, 504, "GatewayTimeout");
  }

  // Three to a page.
  void list(const Request& request, Response& response) const {
    const std::string prefix = request.get_param_value("prefix");
    std::string text;
    if (request.has_param("uploads")) {
      for (const auto& [id, upload] : bucket.uploads) {
        if (!upload.key.starts_with(prefix)) continue;
        text += fmt::format("<Upload><Key>{}</Key><UploadId>{}</UploadId></Upload>", upload.key, id);
      }
      return response.set_content("<ListMultipartUploadsResult>" + text + "</ListMultipartUploadsResult>", "text/xml");
    }
    size_t count = 0;
    for (const auto& [key, object] : bucket.objects) {
      if (!key.starts_with(prefix) || key < request.get_param_value("continuation-token")) continue;
      if (++count > 3) {
        text += "<IsTruncated>true</IsTruncated><NextContinuationToken>" + key + "</NextContinuationToken>";
        break;
      }
      text += fmt::format("<Contents><Key>{}</Key><Size>{}</Size><ETag>{}</ETag></Contents>", key, object.bytes.size(),
                          etag_of(object.bytes));
    }
    response.set_content("<ListBucketResult>" + text + "</ListBucketResult>", "text/xml");
  }

  // What a PUT sends or copies.
  std::optional<Object> take(const Request& request, Response& response) {
    bucket.bytes_received += request.body.size();
    Object object = object_in(request);
    if (request.has_header("x-amz-copy-source")) {
      const auto source =
          bucket.objects.find(io::http::percent_decode(request.get_header_value("x-amz-copy-source")).substr(3));
      if (source == bucket.objects.end()) {
        refuse(response, 404, "NoSuchKey");
        return std::nullopt;
      }
      object = source->second;
      if (request.has_header("x-amz-copy-source-range")) {
        const auto ends = split(request.get_header_value("x-amz-copy-source-range").substr(6), '-');
        object.bytes = object.bytes.substr(0, std::stoul(ends[1]) + 1).substr(std::stoul(ends[0]));
      }
      response.set_content("<CopyResult><ETag>" + etag_of(object.bytes) + "</ETag></CopyResult>", "text/xml");
    }
    response.set_header("ETag", etag_of(object.bytes));
    return object;
  }

  void serve_object(const std::string& key, const Request& request, Response& response) {
    if (request.method == "PUT") {
      if (const auto object = take(request, response)) bucket.objects[key] = *object;
    } else if (request.method == "DELETE") {
      bucket.objects.erase(key);
    } else if (const auto found = bucket.objects.find(key); found == bucket.objects.end()) {
      refuse(response, 404, "NoSuchKey");
    } else {
      for (const auto& [name, value] : found->second.metadata) response.set_header(name, value);
      response.set_header("ETag", etag_of(found->second.bytes));
      response.set_content(found->second.bytes, "application/octet-stream");
    }
  }

  void serve_upload(const std::string& key, const Request& request, Response& response) {
    if (request.has_param("uploads")) {
      const std::string id = std::to_string(++uploads_begun);
      bucket.uploads[id] = {key, object_in(request)};
      return response.set_content("<Result><UploadId>" + id + "</UploadId></Result>", "text/xml");
    }
    const auto found = bucket.uploads.find(request.get_param_value("uploadId"));
    if (found == bucket.uploads.end()) return refuse(response, 404, "NoSuchUpload");
    Upload& upload = found->second;
    if (request.method == "PUT") {
      if (const auto part = take(request, response))
        upload.parts[std::stoi(request.get_param_value("partNumber"))] = part->bytes;
      return;
    }
    if (request.method == "POST") {
      for (const auto& [number, bytes] : upload.parts) upload.object.bytes += bytes;
      bucket.objects[key] = upload.object;
      response.set_content("\n\n<?xml version=\"1.0\"?><Result/>", "text/xml");
    }
    bucket.uploads.erase(found);
  }

  MockBucket& bucket;
  std::mutex mutex;
  httplib::Server http;
  int port = 0;
  size_t uploads_begun = 0;
  std::jthread listener;
};

MockBucket::MockBucket() : server_(std::make_unique<Server>(*this)) {
  variables_.forget_aws();
  variables_.set("AWS_ENDPOINT_URL", fmt::format("http://127.0.0.1:{}", server_->port));
  variables_.set("AWS_ACCESS_KEY_ID", "id");
  variables_.set("AWS_SECRET_ACCESS_KEY", "secret");
  variables_.set("TOGGUF_HTTP_ATTEMPTS", "2");
  variables_.set("TOGGUF_HTTP_BACKOFF", "0");
}

MockBucket::~MockBucket() { server_->http.stop(); }

MockBucket::Contents MockBucket::contents() const {
  Contents all;
  for (const auto& [key, object] : objects) all[key] = object.bytes;
  return all;
}

}  // namespace togguf::test
