#include "io/store/s3/source_store.h"

#include <map>
#include <mutex>

#include "io/store/remote/blob.h"
#include "io/store/s3/bucket.h"

namespace togguf::io::s3 {
namespace {

class ObjectBlob final : public Blob {
 public:
  ObjectBlob(std::shared_ptr<const Bucket> bucket, Object object)
      : Blob(bucket->url_of(object.key), object.size, bucket->url_of(object.key) + " " + bare_etag(object.etag)),
        bucket_(std::move(bucket)),
        object_(std::move(object)) {}

  void require_to_be(const std::optional<Object>& now) const {
    if (!now || now->size != size() || bare_etag(now->etag) != bare_etag(object_.etag)) throw changed();
  }

 private:
  void get(const std::string& range, const BodyReader& on_body) const override {
    const Call call = {.key = object_.key, .headers = {{"range", range}, {"if-match", object_.etag}}};
    http::Request request = bucket_->signed_request(call);
    bool is_checked = false;
    request.on_body = [&](const http::Response& head, std::string_view bytes) {
      // Some servers ignore If-Match.
      if (!std::exchange(is_checked, true) &&
          bare_etag(head.header("etag").value_or(object_.etag)) != bare_etag(object_.etag)) {
        throw changed();
      }
      return on_body(head, bytes);
    };
    const http::Response response = http::send_once(url(), request);
    if (response.ok()) return;
    if (response.status == 404 || response.status == 416) throw changed();
    bucket_->throw_if_passing(call, request, response);
    throw bucket_->refusal(call, response);
  }

  std::shared_ptr<const Bucket> bucket_;
  Object object_;
};

std::string folder_of_key(const std::string& key) {
  const size_t slash = key.rfind('/');
  return slash == std::string::npos ? "" : key.substr(0, slash);
}

class BucketStore final : public Store {
 public:
  explicit BucketStore(const std::string& bucket) : bucket_(std::make_shared<const Bucket>(bucket)) {}

  std::optional<RemoteFile> find(const std::string& name) override {
    std::unique_lock lock(mutex_);
    if (!blobs_.contains(name) && !folders_.contains(folder_of_key(name))) {
      lock.unlock();
      const std::optional<Object> object = bucket_->head(name);
      lock.lock();
      blobs_.emplace(name, object ? std::make_shared<const ObjectBlob>(bucket_, *object) : nullptr);
    }
    const auto found = blobs_.find(name);
    if (found == blobs_.end() || !found->second) return std::nullopt;
    return RemoteFile{.blob = found->second};
  }

  std::set<std::string> list(const std::string& folder) override {
    std::unique_lock lock(mutex_);
    if (folders_.contains(folder)) return folders_[folder];
    const auto parent = folders_.find(folder_of_key(folder));
    if (parent != folders_.end() && !parent->second.contains(folder.substr(folder.rfind('/') + 1))) return {};
    lock.unlock();
    const std::string prefix = name_in(folder, "");
    const Listing listing = bucket_->list(prefix, /*by_folder=*/true);
    lock.lock();
    std::set<std::string> names;
    // Consoles mark a folder with an empty object of its name.
    const auto add = [&](const std::string& key) {
      if (key.size() > prefix.size())
        names.insert(key.substr(prefix.size(), key.find('/', prefix.size()) - prefix.size()));
    };
    for (const Object& object : listing.objects) {
      add(object.key);
      blobs_.emplace(object.key, std::make_shared<const ObjectBlob>(bucket_, object));
    }
    for (const std::string& inner : listing.folders) add(inner);
    return folders_.emplace(folder, std::move(names)).first->second;
  }

  void require_unchanged(std::span<const std::string> names) override {
    std::set<std::string> relisted;
    std::map<std::string, std::optional<Object>> now;
    for (const std::string& name : names) {
      const std::string folder = folder_of_key(name);
      std::unique_lock lock(mutex_);
      const auto pinned = blobs_.find(name);
      if (pinned == blobs_.end() || !pinned->second) continue;
      const bool is_listed = folders_.contains(folder);
      lock.unlock();
      if (!is_listed) {
        now[name] = bucket_->head(name);
      } else if (relisted.insert(folder).second) {
        for (const Object& object : bucket_->list(name_in(folder, ""), /*by_folder=*/true).objects)
          now[object.key] = object;
      }
      pinned->second->require_to_be(now[name]);
    }
  }

 private:
  const std::shared_ptr<const Bucket> bucket_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const ObjectBlob>> blobs_;  // null for an object that is not there
  std::map<std::string, std::set<std::string>> folders_;
};

}  // namespace

std::shared_ptr<Store> open_source_store(const std::string& bucket) { return std::make_shared<BucketStore>(bucket); }

}  // namespace togguf::io::s3
