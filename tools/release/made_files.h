#pragma once

#include "pipeline/plan/plan.h"
#include "tools/release/ledger.h"
#include "tools/release/record.h"

namespace togguf::tools {

// Tells which of a plan's files an earlier run made from this very source, and what their checksums were then.
class MadeFiles {
 public:
  // `earlier` says which files have been edited since.
  MadeFiles(const pipeline::Plan& plan, const std::optional<ReleaseRecord>& earlier,
            const pipeline::StreamOptions& stream);

  // Right after the engine has written or checked it.
  void note(Ledger& ledger, size_t file) const;
  bool is_there(Ledger& ledger, size_t file) const;
  // False where the source's times say nothing, so that only the engine can tell.
  bool can_be_trusted() const { return can_be_trusted_; }

  // Reads those of the files whose checksums are not known, which must be there.
  void take_checksums(Ledger& ledger, const std::vector<size_t>& files) const;
  // As it was made, also if it is gone.
  std::optional<std::string> checksum(const Ledger& ledger, size_t file) const;

 private:
  const pipeline::Plan& plan_;
  const pipeline::StreamOptions stream_;
  std::vector<std::string> keys_;
  std::map<std::string, std::string> edited_;  // by the checksum as made
  bool can_be_trusted_ = true;
};

}  // namespace togguf::tools
