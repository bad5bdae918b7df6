#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/store/s3/bucket.h"
#include "pipeline/output/earlier_work.h"

namespace togguf::pipeline {

// An object under an output's name, or under "NAME.partial".
struct StoredFile {
  std::optional<io::s3::Object> object;
  // If it was made as the plan says. Whether from the same weights is for its stamp or digest to tell.
  std::optional<Journal> receipt;
  std::string sha256;  // if its uploader was asked for checksums
};

struct StoredOutput {
  StoredFile named;
  StoredFile waiting;

  // Whether `waiting` is fit to replace `named`, and has not yet.
  bool is_waiting() const {
    return waiting.receipt && (!named.receipt || named.receipt->digest != waiting.receipt->digest);
  }
  FoundWork as_work() const;
};

using StoredOutputs = std::map<size_t, StoredOutput>;  // by index into the plan's files

// One model's file or splits in a bucket. Thread-safe.
class StoredSet {
 public:
  // The plan's files of `whole`, which is an s3:// URL. Their paths are read here only.
  StoredSet(const Plan& plan, const Path& whole);

  const io::s3::Bucket& bucket() const { return bucket_; }
  const std::string& whole_key() const { return whole_key_; }
  // The whole's key without ".gguf", with which those of its splits begin.
  std::string stem() const;
  bool has(size_t file) const { return keys_.contains(file); }
  std::string key_of(size_t file, bool waiting = false) const { return keys_.at(file) + (waiting ? ".partial" : ""); }

  // What begins as the set's keys do.
  std::vector<io::s3::Object> list() const;
  StoredOutputs look_at(const std::vector<io::s3::Object>& listed) const;
  bool has_waiting_files(const std::vector<io::s3::Object>& listed) const;

  // Gives the waiting files their names, and returns which they were. The first's name is removed before any other
  // changes, and comes back last. Several parts may do this at the same time.
  std::vector<size_t> swap_in(const StoredOutputs& outputs) const;

  static io::s3::Fields metadata_of(const Journal& receipt, const std::string& sha256);

 private:
  StoredFile look_at(size_t file, bool waiting) const;
  void rename(size_t file, const StoredOutput& output) const;

  const Plan& plan_;
  io::s3::Bucket bucket_;
  std::string whole_key_;
  std::map<size_t, std::string> keys_;
};

}  // namespace togguf::pipeline
