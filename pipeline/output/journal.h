#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace togguf::pipeline {

// A set of bytes of a file.
class ByteSet {
 public:
  void add(uint64_t first, uint64_t end);
  bool covers(uint64_t first, uint64_t end) const;
  // How many of its bytes lie in [first, end).
  uint64_t count_in(uint64_t first, uint64_t end) const;
  bool empty() const { return runs_.empty(); }

  // The end of each run, by its start.
  const std::map<uint64_t, uint64_t>& runs() const { return runs_; }
  bool operator==(const ByteSet&) const = default;

 private:
  std::map<uint64_t, uint64_t> runs_;
};

// A journal lists the blocks of a partial file that are on disk. It does not mention jobs, so it serves any ladder,
// part or thread count that writes the same file.
std::string encode_journal(std::string_view fingerprint, const ByteSet& written);
// Empty for a journal that is damaged or has another fingerprint.
ByteSet decode_journal(std::string_view fingerprint, std::string_view journal);

}  // namespace togguf::pipeline
