#pragma once

#include <atomic>
#include <map>
#include <span>
#include <vector>

#include "pipeline/output/stored_set.h"
#include "togguf/convert.h"

namespace togguf::pipeline {

bool is_in_bucket(const PlannedFile& file);

// Does for one run's s3:// outputs what the Publisher does for files: decides what of earlier runs' work stays, and
// when a whole file takes its name. Each object carries its receipt as metadata.
class BucketOutput {
 public:
  // `files` are this part's, ascending; those on a disk are passed over. Sends nothing yet.
  BucketOutput(const Plan& plan, std::span<const size_t> files, bool wants_checksums, const StreamOptions& options);

  // Keeps the objects that were made the same way from the same bytes, aborts abandoned uploads, and refuses a
  // bucket that cannot be written.
  void review_earlier_work();
  bool has(size_t file) const { return own_.contains(file); }
  bool has_already(size_t file) const { return has(file) && own_.at(file).is_kept; }

  // Thread-safe for different files. Uploads the whole file `staged`, which has a receipt, and removes it.
  void upload(size_t file, const Path& staged);
  // Once every file is there, names those that wait, unless they must wait for other parts. Returns the files that it
  // named, of any part, with their SHA-256 where that is known.
  std::map<size_t, std::string> finish();
  // Beside the model `whole`.
  void put_text(const Path& whole, const Path& url, const std::string& text) const;
  // `fresh_lists` are this run's lists of checksums.
  Notices name_leftovers(std::span<const Path> fresh_lists, Part part) const;

  bool is_waiting(size_t file) const { return own_.at(file).is_waiting; }
  const std::string& sha256_of(size_t file) const { return own_.at(file).sha256; }
  uint64_t sent_bytes() const { return sent_bytes_; }
  uint64_t bytes_read() const { return bytes_read_; }  // to check work against the source
  const Notices& notices() const { return notices_; }

 private:
  struct OwnFile {
    const StoredSet* set;
    bool is_kept = false;
    bool is_waiting = false;  // it is, or will be, "NAME.partial"
    std::string sha256;
  };

  void review(const StoredSet& set);
  void drop_outdated(StoredOutputs& outputs, StoredFile StoredOutput::* which);
  bool may_hold_another_model(size_t file, const StoredOutput& output) const;
  void finish(const StoredSet& set, std::map<size_t, std::string>& named);

  const Plan& plan_;
  const bool wants_checksums_;
  const StreamOptions& options_;
  std::map<Path, StoredSet> sets_;  // by their whole's URL
  std::map<size_t, OwnFile> own_;
  std::atomic<uint64_t> sent_bytes_ = 0;
  uint64_t bytes_read_ = 0;
  Notices notices_;
};

}  // namespace togguf::pipeline
