#include "io/store/s3/upload.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <future>
#include <span>
#include <vector>

#include "base/sha256.h"
#include "base/shape.h"
#include "io/store/http/retry.h"
#include "io/store/http/url.h"
#include "io/store/remote/remote.h"

namespace togguf::io::s3 {
namespace {

Fields headers_for(const Fields& metadata) {
  Fields headers = {{"content-type", "application/octet-stream"}};
  for (const auto& [name, value] : metadata) headers["x-amz-meta-" + name] = value;
  return headers;
}

Call abort_call(const std::string& key, const std::string& upload_id) {
  return {.method = "DELETE", .key = key, .query = {{"uploadId", upload_id}}};
}

std::string sha256_of_span(const http::FileSpan& span) {
  std::vector<std::byte> buffer(256 << 10);
  Sha256 hash;
  for (uint64_t done = 0; done < span.size; done += buffer.size()) {
    http::StopScope::throw_if_stopped();
    const auto bytes = std::span(buffer).first(std::min<uint64_t>(buffer.size(), span.size - done));
    span.file->read_at(span.offset + done, bytes);
    hash.add(bytes.data(), bytes.size());
  }
  return hash.finish();
}

class MultipartUpload {
 public:
  MultipartUpload(const Bucket& bucket, const std::string& key, const Fields& metadata)
      : bucket_(bucket),
        key_(key),
        metadata_(metadata),
        id_(bucket
                .send_for_xml(
                    {.method = "POST", .key = key, .query = {{"uploads", ""}}, .headers = headers_for(metadata)})
                .text("UploadId")) {
    if (id_.empty())
      throw InputError(Code{"store-refused"}, bucket.url_of(key), "the server begins no upload, as S3 would");
  }
  MultipartUpload(const MultipartUpload&) = delete;
  MultipartUpload& operator=(const MultipartUpload&) = delete;

  // On a thread of its own, since this one may be under a stop. The next run aborts what this does not.
  ~MultipartUpload() {
    if (id_.empty()) return;
    try {
      std::atomic<bool> is_late = false;
      const std::future<void> aborted = std::async(std::launch::async, [&] {
        const http::StopScope scope(&is_late);
        bucket_.send(abort_call(key_, id_));
      });
      is_late = aborted.wait_for(std::chrono::seconds(2)) == std::future_status::timeout;
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): no thread could start
    }
  }

  // Returns the part's ETag. `call` has its key and number.
  using SendPart = std::function<std::string(Call call, uint64_t offset, uint64_t size)>;

  void send_all(uint64_t size, uint64_t part_size, const SendPart& send_part) {
    std::vector<std::string> etags(divide_up(size, part_size));
    const auto send_one = [&](size_t part) {
      const Fields query = {{"partNumber", std::to_string(part + 1)}, {"uploadId", id_}};
      etags[part] = send_part({.method = "PUT", .key = key_, .query = query}, part * part_size,
                              std::min(part_size, size - part * part_size));
    };
    in_parallel(etags.size(), send_one, kPartsAtOnce);
    try {
      bucket_.send_for_xml({.method = "POST",
                            .key = key_,
                            .query = {{"uploadId", id_}},
                            .headers = {{"content-type", "application/xml"}},
                            .body = part_list_xml(etags)});
    } catch (const Error&) {
      // An attempt whose answer was lost may have completed it.
      const std::optional<Object> object = bucket_.head(key_);
      if (!object || object->size != size || object->metadata != metadata_) throw;
      return;
    }
    id_.clear();
  }

 private:
  const Bucket& bucket_;
  const std::string& key_;
  const Fields& metadata_;
  std::string id_;
};

}  // namespace

uint64_t part_size_for(uint64_t object_bytes, uint64_t least_part_bytes) {
  constexpr uint64_t kMostParts = 10'000;
  return std::max(least_part_bytes, divide_up(object_bytes, kMostParts));
}

void upload_file(const Bucket& bucket, const std::string& key, const File& file, const Fields& metadata,
                 const UploadOptions& options) {
  const auto put = [&](Call call, uint64_t offset, uint64_t size) {
    call.file_body = {&file, offset, size};
    call.file_body_sha256 = sha256_of_span(call.file_body);
    const std::optional<std::string> etag = bucket.send(call).header("etag");
    if (!etag) throw InputError(Code{"store-refused"}, bucket.url_of(key), "the server gives no ETag, as S3 would");
    if (options.sent_bytes != nullptr) *options.sent_bytes += size;
    return *etag;
  };
  const uint64_t size = file.size();
  const uint64_t part_size = part_size_for(size, options.least_part_bytes);
  if (size <= part_size) {
    put({.method = "PUT", .key = key, .headers = headers_for(metadata)}, 0, size);
  } else {
    MultipartUpload(bucket, key, metadata).send_all(size, part_size, put);
    abort_uploads_of(bucket, key);  // a first attempt to begin it may have lost its answer
  }
}

void copy_object(const Bucket& bucket, const Object& from, const std::string& key, uint64_t least_part_bytes) {
  const Fields source = {{"x-amz-copy-source", "/" + bucket.name() + "/" + http::percent_encode_path(from.key)},
                         {"x-amz-copy-source-if-match", from.etag}};
  const uint64_t part_size = part_size_for(from.size, least_part_bytes);
  if (from.size <= part_size) {
    bucket.send_for_xml({.method = "PUT", .key = key, .headers = source});
    return;
  }
  MultipartUpload(bucket, key, from.metadata)
      .send_all(from.size, part_size, [&](Call call, uint64_t offset, uint64_t size) {
        call.headers = source;
        call.headers["x-amz-copy-source-range"] = fmt::format("bytes={}-{}", offset, offset + size - 1);
        return bucket.send_for_xml(call).text("ETag");
      });
}

// Some servers pass over the condition, and some refuse it.
void remove_unless_replaced(const Bucket& bucket, const Object& object) {
  const std::optional<Object> now = bucket.head(object.key);
  if (!now || now->etag != object.etag || now->metadata != object.metadata) return;
  const Call call = {.method = "DELETE", .key = object.key, .headers = {{"if-match", object.etag}}};
  const int status = bucket.send(call, {400, 404, 412, 501}).status;
  if (status == 400 || status == 501) bucket.remove(object.key);
}

// By the whole key, since MinIO takes no shorter prefix. A page holds a thousand, and the next call gets any more.
bool abort_uploads_of(const Bucket& bucket, const std::string& key) {
  const http::Response response =
      bucket.send({.query = {{"uploads", ""}, {"prefix", key}}, .expects_xml = true}, {403, 501});
  const std::optional<Xml> listing = Xml::parse(response.body);
  if (!response.ok() || !listing) return false;
  return std::ranges::all_of(listing->children("Upload"), [&](const Xml& upload) {
    return upload.text("Key") != key || bucket.send(abort_call(key, upload.text("UploadId")), {403, 404}).status != 403;
  });
}

void require_writable(const Bucket& bucket, const std::string& key) {
  const Fields none;
  {
    const MultipartUpload upload(bucket, key, none);
  }
  abort_uploads_of(bucket, key);
}

}  // namespace togguf::io::s3
