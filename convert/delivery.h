#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "convert/file_hook.h"
#include "convert/session.h"
#include "pipeline/output/bucket_output.h"
#include "pipeline/output/staging.h"
#include "pipeline/run.h"
#include "togguf/convert.h"

namespace togguf::convert {

// Makes the refusals that need no plan.
void check_delivery(const ConvertOptions& options);

// One part's run, from the plan to files that have their names, on a disk or in a bucket, and have been handed on.
class Delivery {
 public:
  // The plan is changed while it runs, and is as before afterwards.
  Delivery(const ConvertOptions& options, pipeline::Plan& plan, std::span<const size_t> files, const Session& session,
           const pipeline::StreamOptions& stream);

  pipeline::RunReport run();
  const std::vector<Path>& checksum_lists() const { return checksum_lists_; }

 private:
  pipeline::RunReport convert_and_hand_on();
  void deliver(size_t file, bool is_earlier);
  void announce(size_t file, const std::string& sha256, bool is_earlier);
  void finish_bucket(pipeline::RunReport& report);
  void write_checksums();

  const ConvertOptions& options_;
  pipeline::Plan& plan_;
  const std::span<const size_t> files_;
  const Session& session_;
  const pipeline::StreamOptions& stream_;
  const std::string label_;  // "part-2-of-4", or empty

  std::vector<Path> names_;  // of all of the plan's files, while some are staged
  FileHook hook_;
  pipeline::BucketOutput bucket_;
  std::optional<pipeline::Staging> staging_;
  std::vector<std::string> digests_;  // of local files, taken before the hook could move them
  std::vector<Path> checksum_lists_;
};

}  // namespace togguf::convert
