#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace togguf::pipeline {

// A set of bytes of a file.
class ByteSet {
 public:
  void add(uint64_t first, uint64_t end);
  bool covers(uint64_t first, uint64_t end) const;
  bool touches(uint64_t first, uint64_t end) const;
  // How many of its bytes lie in [first, end).
  uint64_t count_in(uint64_t first, uint64_t end) const;
  bool empty() const { return runs_.empty(); }

  // The end of each run, by its start.
  const std::map<uint64_t, uint64_t>& runs() const { return runs_; }
  bool operator==(const ByteSet&) const = default;

 private:
  std::map<uint64_t, uint64_t> runs_;
};

// The blocks of an output that are on disk, and what they were made from. It does not mention jobs, so it serves any
// ladder, part or thread count that writes the same file.
struct Journal {
  std::string fingerprint;  // resume_fingerprint()
  std::string stamp;        // source_stamp()
  std::string place;        // source_place()
  ByteSet written;
  uint64_t digest = 0;  // the sum of TaskDigests, over the tasks that touch `written`
  // Once the file is whole, its time of modification, which ties the journal to that very file.
  std::optional<int64_t> sealed_ns;

  bool operator==(const Journal&) const = default;
};

std::string encode_journal(const Journal& journal);
// Nothing for a journal that is damaged, or in another format.
std::optional<Journal> decode_journal(std::string_view text);

}  // namespace togguf::pipeline
