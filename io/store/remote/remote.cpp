#include "io/store/remote/remote.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <tuple>

#include "base/text.h"
#include "io/store/http/retry.h"
#include "io/store/hub/hub_store.h"
#include "io/store/remote/blob.h"
#include "io/store/remote/read_cache.h"
#include "io/store/s3/location.h"
#include "io/store/s3/source_store.h"

namespace togguf::io {
namespace {

std::mutex scopes_mutex;  // guards the list, and each scope's stores
std::vector<RemoteScope::Stores*> living_scopes;
thread_local RemoteScope::Stores* own_scope = nullptr;

// A thread that was given no scope, such as a tokenizer's, works for the newest command that knows the store.
std::shared_ptr<Store> store_for(const std::string& key, const std::function<std::shared_ptr<Store>()>& open) {
  std::unique_lock lock(scopes_mutex);
  for (auto scope = living_scopes.rbegin(); scope != living_scopes.rend(); ++scope) {
    if ((own_scope == nullptr || own_scope == *scope) && (*scope)->contains(key)) return (*scope)->at(key);
  }
  lock.unlock();
  std::shared_ptr<Store> store = open();
  lock.lock();
  if (living_scopes.empty()) return store;
  return (own_scope != nullptr ? own_scope : living_scopes.back())->emplace(key, std::move(store)).first->second;
}

// Joining paths can leave "./" and a last slash. Two slashes in a row may be part of a key.
std::string plain_name(const std::string& name) {
  std::vector<std::string> parts = split(name, '/');
  std::erase(parts, ".");
  while (!parts.empty() && parts.back().empty()) parts.pop_back();
  return join(parts, "/");
}

struct RemotePlace {
  std::shared_ptr<Store> store;
  std::string name;
};

RemotePlace place_of(const Path& path) {
  if (s3::is_url(path.native())) {
    const s3::Location location = s3::Location::parse(path.native());
    return {store_for("s3://" + location.bucket, [&] { return s3::open_source_store(location.bucket); }),
            plain_name(location.key)};
  }
  hub::Location location = hub::Location::parse(path.native());
  location.name = plain_name(location.name);
  return {store_for(location.url_of(""), [&] { return hub::open_store(location); }), location.name};
}

template <typename Work>
auto at_place(const Path& path, const Work& work) {
  return with_final_errors([&] {
    const RemotePlace place = place_of(path);
    return work(*place.store, place.name);
  });
}

std::optional<RemoteFile> find_remote(const Path& path) {
  return at_place(path,
                  [](Store& store, const std::string& name) { return name.empty() ? std::nullopt : store.find(name); });
}

void prefetch_start(const Path& path, uint64_t size) {
  const std::optional<RemoteFile> file = has_remote_file(path) ? find_remote(path) : std::nullopt;
  if (file && file->blob) file->blob->cache().prefetch(0, size);
}

}  // namespace

RemoteScope::RemoteScope() : outer_(std::exchange(own_scope, &stores_)) {
  const std::lock_guard lock(scopes_mutex);
  living_scopes.push_back(&stores_);
}

RemoteScope::~RemoteScope() {
  own_scope = outer_;
  const std::lock_guard lock(scopes_mutex);
  std::erase(living_scopes, &stores_);
}

RemoteCaller::RemoteCaller() : scope_(own_scope), flags_(http::StopScope::flags()) {}

RemoteCaller::Stand::Stand(const RemoteCaller& caller)
    : outer_(std::exchange(own_scope, caller.scope_)), stop_(caller.flags_) {}

RemoteCaller::Stand::~Stand() { own_scope = outer_; }

RemoteFile open_remote(const Path& path) {
  if (std::optional<RemoteFile> file = find_remote(path)) return *std::move(file);
  if (const auto origin = hub_origin(path); origin && hub::is_offline()) {
    throw InputError(Code{"offline"}, path, "is not in the Hugging Face cache, and HF_HUB_OFFLINE is set");
  }
  throw InputError(Code{"not-found"}, path, "no such file");
}

bool has_remote_file(const Path& path) {
  return at_place(path, [](Store& store, const std::string& name) { return !name.empty() && store.has(name); });
}

// One object may be read without the right to list its bucket.
bool is_remote_folder(const Path& path) {
  const bool names_a_file = path.extension() == ".gguf" || path.extension() == ".safetensors";
  return !(names_a_file && has_remote_file(path)) && !list_remote_folder(path).empty();
}

std::set<std::string> list_remote_folder(const Path& path) {
  return at_place(path, [](Store& store, const std::string& name) { return store.list(name); });
}

void prepare_remote_source(const Path& path) {
  constexpr uint64_t kMostBytesOfEach = 12 << 20;
  constexpr const char* kUsualFiles[] = {
      "config.json",    "adapter_config.json", "generation_config.json",      "hf_quant_config.json",
      "tokenizer.json", "added_tokens.json",   "tokenizer_config.json",       "special_tokens_map.json",
      "README.md",      "chat_template.jinja", "model.safetensors.index.json"};
  if (!is_remote_folder(path)) {
    if (has_remote_file(path)) return;
    if (hub_origin(path) && hub::is_offline()) open_remote(path);  // for its error
    throw InputError(Code{"not-found"}, path, "no such file or folder");
  }
  in_parallel(std::size(kUsualFiles),
              [&](size_t index) { prefetch_start(path / kUsualFiles[index], kMostBytesOfEach); });
}

std::optional<HubOrigin> hub_origin(const Path& path) {
  if (!hub::is_url(path.native())) return std::nullopt;
  return at_place(path, [](Store& store, const std::string& name) {
    const auto& pinned = dynamic_cast<const hub::PinnedStore&>(store);
    return HubOrigin{pinned.location().repository, pinned.commit(), name, pinned.is_listed()};
  });
}

void prefetch(std::span<const ByteRange> ranges) {
  std::vector<ByteRange> sorted;
  std::ranges::copy_if(ranges, std::back_inserter(sorted),
                       [](const ByteRange& range) { return range.size > 0 && range.file->blob; });
  std::ranges::sort(sorted, {}, [](const ByteRange& range) { return std::tie(range.file->blob, range.offset); });
  std::vector<ByteRange> joined;
  uint64_t bytes = 0;
  for (const ByteRange& range : sorted) {
    const bool is_near = !joined.empty() && joined.back().file->blob == range.file->blob &&
                         range.offset <= joined.back().end() + ReadCache::kPageBytes;
    const uint64_t end = is_near ? std::max(joined.back().end(), range.end()) : range.end();
    bytes += is_near ? end - joined.back().end() : range.size + ReadCache::kPageBytes;
    if (bytes > ReadCache::kPoolBytes) break;
    if (!is_near) joined.push_back(range);
    joined.back().size = end - joined.back().offset;
  }
  in_parallel(joined.size(), [&](size_t index) {
    joined[index].file->blob->cache().prefetch(joined[index].offset, joined[index].size);
  });
}

void prefetch_starts(std::span<const Path> files) {
  if (files.empty() || !is_remote(files[0])) return;
  const uint64_t each = std::min<uint64_t>(64 << 10, ReadCache::kPoolBytes / 2 / files.size());
  in_parallel(files.size(), [&](size_t index) { prefetch_start(files[index], each); });
}

void require_unchanged(std::span<const std::shared_ptr<const SourceFile>> files) {
  std::map<std::shared_ptr<Store>, std::vector<std::string>> names;
  for (const auto& file : files) {
    file->require_unchanged();
    if (!file->blob) continue;
    RemotePlace place = place_of(file->path);
    names[place.store].push_back(std::move(place.name));
  }
  for (const auto& entry : names) with_final_errors([&] { entry.first->require_unchanged(entry.second); });
}

void in_parallel(size_t count, const std::function<void(size_t index)>& work, size_t most_threads) {
  if (count == 1) return work(0);
  std::atomic<size_t> next = 0;
  std::atomic<bool> has_failed = false;
  std::exception_ptr error;
  const auto serve = [&, caller = RemoteCaller()] {
    const RemoteCaller::Stand stand(caller);
    const http::StopScope stop(&has_failed);
    try {
      for (size_t index = next++; index < count && !has_failed; index = next++) work(index);
    } catch (...) {
      if (!has_failed.exchange(true)) error = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> threads;
    while (threads.size() < std::min(count, most_threads)) threads.emplace_back(serve);
  }
  if (error) std::rethrow_exception(error);
}

}  // namespace togguf::io
