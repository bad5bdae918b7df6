#pragma once

#include <map>
#include <memory>
#include <span>
#include <string_view>

#include "io/os/lock.h"
#include "pipeline/plan/plan.h"

namespace togguf::pipeline {

// $TMPDIR, or else /var/tmp: /tmp is often memory.
Path default_scratch();

// The folder in which one part writes its s3:// files before they are uploaded. It outlasts an error, so that the same
// command resumes from it, and goes once it is empty.
class Staging {
 public:
  // Refuses a second run of the same part. Removes what runs with other options left there.
  Staging(const Path& scratch, const Plan& plan, std::span<const size_t> files, std::string_view part_label);
  ~Staging();
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;

  const Path& path_of(size_t file) const { return paths_.at(file); }
  // For a file that the bucket has already.
  void discard(size_t file) const;

  // While it lives, the plan's files are the staged ones, each a model of its own that waits for no other.
  class Redirection {
   public:
    Redirection(const Staging& staging, Plan& plan);
    ~Redirection() { swap_paths(); }
    Redirection(const Redirection&) = delete;
    Redirection& operator=(const Redirection&) = delete;

   private:
    void swap_paths();

    Plan& plan_;
    std::map<size_t, std::pair<Path, Path>> other_paths_;  // path and whole
  };

 private:
  Path folder_;
  std::map<size_t, Path> paths_;
  std::unique_ptr<io::Lock> lock_;
};

}  // namespace togguf::pipeline
