#pragma once

#include <map>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "io/os/lock.h"
#include "pipeline/output/courier.h"
#include "pipeline/output/earlier_work.h"
#include "pipeline/output/partial_file.h"

namespace togguf::pipeline {

// Owns one run's output names: decides what of earlier runs' work stays, and when a whole file takes its name.
class Publisher {
 public:
  // Refuses to go on beside another run. `files` are ascending indices into the plan's. Splits always keep receipts.
  // A `courier` gets each file once it has its name.
  Publisher(const Plan& plan, std::span<const size_t> files, Receipt unsplit_files, const StreamOptions& options,
            Courier* courier);

  // Keeps the work that was made the same way from the same bytes. Returns what there is of each file that is not
  // whole.
  std::map<size_t, Journal> review_earlier_work();

  // Null for the file whose lock the run holds throughout.
  std::unique_ptr<io::Lock> lock(size_t file) const;
  // Seals a whole file. It takes its name now if that can neither spoil an older set nor complete a mixed one.
  void take(size_t file, PartialFile& partial);
  // Once every file is whole, names the rest, unless they must wait for other parts.
  void finish();
  // Removes the whole files that have no name yet.
  void discard_waiting() noexcept;

  uint64_t kept_bytes() const { return kept_bytes_; }  // of whole files
  uint64_t bytes_read() const { return bytes_read_; }  // to check work against the source
  const Notices& notices() const { return notices_; }
  // The files that are left as "NAME.partial" for another part to rename.
  const std::set<size_t>& waiting() const { return waiting_; }

 private:
  Receipt receipt_for(size_t file) const;
  void hand_on(size_t file, bool is_earlier = false);
  void keep_whole(size_t file, const FoundWork& found);
  const io::SourceFile* touched_input() const;

  const Plan& plan_;
  const std::vector<size_t> files_;
  const Receipt unsplit_files_;
  const StreamOptions& options_;
  Courier* const courier_;
  // The first file's, for the whole run: the same command again stops here, whichever split this one has reached.
  std::unique_ptr<io::Lock> run_lock_;

  std::map<Path, std::set<size_t>> free_names_;  // of each model, this run's splits whose names nothing holds
  std::map<size_t, Journal> whole_;              // the files that wait or have a receipt
  std::set<size_t> waiting_;
  std::set<size_t> handed_on_;
  uint64_t kept_bytes_ = 0;
  uint64_t bytes_read_ = 0;
  Notices notices_;
};

}  // namespace togguf::pipeline
