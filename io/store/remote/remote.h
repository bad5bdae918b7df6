#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "io/os/file.h"
#include "io/store/http/retry.h"
#include "io/store/remote/store.h"

// Paths that start with hf:// or s3://. File and the functions beside it take them as they take any other, so most code
// needs nothing from here. What reads in many places says so first, which does nothing for local files.
namespace togguf::io {

// One command. While it lives, each remote path keeps the commit or the version that it first had.
class RemoteScope {
 public:
  RemoteScope();
  ~RemoteScope();
  RemoteScope(const RemoteScope&) = delete;
  RemoteScope& operator=(const RemoteScope&) = delete;

  using Stores = std::map<std::string, std::shared_ptr<Store>>;

 private:
  Stores stores_;
  Stores* outer_;
};

// The scope and the stop flags of the thread that makes it, for other threads to work under.
class RemoteCaller {
 public:
  RemoteCaller();

  class Stand {
   public:
    explicit Stand(const RemoteCaller& caller);
    ~Stand();
    Stand(const Stand&) = delete;
    Stand& operator=(const Stand&) = delete;

   private:
    RemoteScope::Stores* outer_;
    http::StopScope stop_;
  };

 private:
  RemoteScope::Stores* scope_;
  http::StopScope::Flags flags_;
};

// Of remote paths alone.
RemoteFile open_remote(const Path& path);
bool has_remote_file(const Path& path);
bool is_remote_folder(const Path& path);
std::set<std::string> list_remote_folder(const Path& path);
// Refuses a path that leads to nothing. For a folder, it fetches the usual small files side by side.
void prepare_remote_source(const Path& path);

// Where an hf:// path leads.
struct HubOrigin {
  std::string repository;  // "org/name" or "datasets/org/name"
  std::string commit;
  std::string name;        // of the file or folder
  bool is_listed = false;  // whether the server told the names of its files
};
std::optional<HubOrigin> hub_origin(const Path& path);

// Fetches side by side what is about to be read piece by piece, as far as there is room to keep it.
void prefetch(std::span<const ByteRange> ranges);
// Looks the files up side by side, and fetches their first bytes. Missing ones are no error.
void prefetch_starts(std::span<const Path> files);

// Refuses a file that has been written or replaced, with one request for each remote folder.
void require_unchanged(std::span<const std::shared_ptr<const SourceFile>> files);

// For work that waits on a server: runs it on many threads, in the caller's scope and under its stop flags. The first
// error stops the rest.
void in_parallel(size_t count, const std::function<void(size_t index)>& work, size_t most_threads = 48);

}  // namespace togguf::io
