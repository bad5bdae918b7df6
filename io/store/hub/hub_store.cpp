#include "io/store/hub/hub_store.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <vector>

#include "base/text.h"
#include "io/store/hub/hub_blob.h"
#include "io/store/hub_cache.h"
#include "io/store/remote/remote.h"

namespace togguf::io::hub {
namespace {

// Asked for by name where no listing can be trusted. The rest follows from these.
constexpr auto kTellingFiles = std::to_array<const char*>(
    {"config.json", "adapter_config.json", "params.json", "model.safetensors", "model.safetensors.index.json",
     "pytorch_model.bin", "pytorch_model.bin.index.json", "consolidated.safetensors",
     "consolidated.safetensors.index.json", "adapter_model.safetensors", "adapter_model.bin", "adapters.safetensors"});

Path cache_folder_of(const Location& location) {
  return hub_cache_root() / replace_all(location.kind_and_id(), "/", "--");
}

bool is_cached_file(const Path& path) {
  std::error_code absent;
  return std::filesystem::is_regular_file(path, absent);
}

class OfflineStore final : public PinnedStore {
 public:
  explicit OfflineStore(Location location) : location_(std::move(location)) {
    const Path folder = cache_folder_of(location_);
    if (!is_folder(folder)) {
      throw InputError(Code{"offline"}, location_.url_of(""),
                       "is not in the Hugging Face cache ({}), and HF_HUB_OFFLINE is set", hub_cache_root().string());
    }
    // Nothing else would tell a file that was not downloaded from one that the model lacks.
    snapshot_ = location_.name.empty() ? whole_snapshot_of(folder, location_.revision, location_.repository)
                                       : snapshot_of(folder, location_.revision);
    commit_ = snapshot_.filename();
  }

  const Location& location() const override { return location_; }
  const std::string& commit() const override { return commit_; }
  bool is_listed() const override { return true; }

  std::optional<RemoteFile> find(const std::string& name) override {
    return is_cached_file(snapshot_ / name) ? std::optional(RemoteFile{.copy = snapshot_ / name}) : std::nullopt;
  }

  std::set<std::string> list(const std::string& folder) override {
    return is_folder(snapshot_ / folder) ? names_in_folder(snapshot_ / folder) : std::set<std::string>();
  }

 private:
  Location location_;
  Path snapshot_;
  std::string commit_;
};

class OnlineStore final : public PinnedStore {
 public:
  explicit OnlineStore(const Location& location)
      : repository_(std::make_shared<Pinned>(location)), cache_(cache_folder_of(location)) {
    std::optional<FileList> listing;
    Pin pin;
    in_parallel(2, [&](size_t index) {
      if (index == 0) pin = find_commit();
      if (index == 1) listing = client().list();
    });
    // A mirror's listing may be of another commit than its files, and is then a hint at most.
    for (const std::string& commit : {pin.commit, listing ? listing->commit : "", location.revision}) {
      if (repository_->commit.empty() && is_commit(commit)) repository_->commit = commit;
    }
    if (commit().empty() && !pin.has_file) client().refuse(location.url_of(location.name), {404, {}, {}});
    if (commit().empty()) {
      throw InputError(Code{"store-refused"}, location.url_of(""),
                       "the server does not tell which commit it has; name one, as in hf://org/name@COMMIT");
    }
    if (!listing) return;
    listed_ = std::move(listing->names);
    is_list_exact_ = listing->commit == commit() && listed_.contains(pin.file) == pin.has_file;
  }

  const Location& location() const override { return client().location(); }
  const std::string& commit() const override { return repository_->commit; }
  bool is_listed() const override { return !listed_.empty(); }

  bool has(const std::string& name) override { return is_list_exact_ ? listed_.contains(name) : Store::has(name); }

  std::optional<RemoteFile> find(const std::string& name) override {
    if (is_list_exact_ && !listed_.contains(name)) return std::nullopt;
    if (const std::lock_guard lock(mutex_); files_.contains(name)) return files_[name];
    std::optional<RemoteFile> file = look_up(name);
    const std::lock_guard lock(mutex_);
    return files_.emplace(name, std::move(file)).first->second;
  }

  std::set<std::string> list(const std::string& folder) override {
    const std::string prefix = name_in(folder, "");
    std::set<std::string> names;
    for (auto at = listed_.lower_bound(prefix); at != listed_.end() && at->starts_with(prefix); ++at) {
      names.insert(at->substr(prefix.size(), at->find('/', prefix.size()) - prefix.size()));
    }
    const bool was_named = folder.empty() || folder == location().name;
    if (is_list_exact_ || (names.empty() && !was_named && is_listed())) return names;
    in_parallel(kTellingFiles.size(), [&](size_t index) { find(prefix + kTellingFiles[index]); });
    for (const char* name : kTellingFiles) {
      names.erase(name);
      if (has(prefix + name)) names.insert(name);
    }
    return names;
  }

 private:
  struct Pin {
    std::string file;
    bool has_file = false;
    std::string commit;
  };

  const Client& client() const { return repository_->client; }

  // The Hub names the commit for a missing file too. A mirror may do so only for one that it has.
  Pin find_commit() const {
    const std::string& name = location().name;
    std::vector<std::string> files = {name_in(name, "config.json"), name_in(name, "adapter_config.json"),
                                      name_in(name, "params.json")};
    if (!name.empty()) files.insert(Path(name).has_extension() ? files.begin() : files.end(), name);
    for (const std::string& file : files) {
      const Resolved resolved = client().resolve(location().revision, file);
      if (resolved.size || !resolved.commit.empty()) return {file, resolved.size.has_value(), resolved.commit};
    }
    return {files.back(), false, ""};
  }

  std::optional<RemoteFile> look_up(const std::string& name) const {
    const Path in_snapshot = cache_ / "snapshots" / commit() / name;
    if (is_cached_file(in_snapshot)) return RemoteFile{.copy = in_snapshot};
    const Resolved resolved = client().resolve(commit(), name);
    if (!resolved.commit.empty() && resolved.commit != commit()) {
      throw InputError(Code{"source-changed"}, location().url_of(name),
                       "the server went on to another commit during the run; run again");
    }
    if (!resolved.size && is_list_exact_) {
      throw InputError(Code{"not-found"}, location().url_of(name), "the server lists this file, but does not have it");
    }
    if (!resolved.size) return std::nullopt;
    // Another commit may have brought the same bytes.
    const Path in_blobs = cache_ / "blobs" / resolved.etag;
    const bool is_hash =
        resolved.etag.size() >= 40 && resolved.etag.find_first_not_of("0123456789abcdef") == std::string::npos;
    if (is_hash && is_cached_file(in_blobs) && file_size(in_blobs) == *resolved.size)
      return RemoteFile{.copy = in_blobs};
    return RemoteFile{.blob = make_blob(repository_, name, resolved)};
  }

  const std::shared_ptr<Pinned> repository_;
  const Path cache_;
  std::set<std::string> listed_;
  bool is_list_exact_ = false;
  std::mutex mutex_;
  std::map<std::string, std::optional<RemoteFile>> files_;
};

}  // namespace

std::shared_ptr<PinnedStore> open_store(const Location& location) {
  if (is_offline()) return std::make_shared<OfflineStore>(location);
  return std::make_shared<OnlineStore>(location);
}

}  // namespace togguf::io::hub
