#pragma once

#include "io/store/checksum_lists.h"

namespace togguf::tools {

// The checksum lists that name a file which is about to change.
class ListedChecksums {
 public:
  // Reads the whole file if togguf's own list names it, so that a new digest never vouches for older damage.
  explicit ListedChecksums(Path file);

  // Once the file has changed: corrects togguf's own lists where they held, and gives notice of the others.
  void renew(Notices& notices) const;

 private:
  Path file_;
  std::vector<io::ListedDigest> renewable_;
  std::vector<io::ListedDigest> others_;
};

}  // namespace togguf::tools
