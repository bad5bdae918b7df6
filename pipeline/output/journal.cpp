#include "pipeline/output/journal.h"

#include <algorithm>
#include <sstream>

#include "pipeline/plan/fingerprint.h"

namespace togguf::pipeline {

void ByteSet::add(uint64_t first, uint64_t end) {
  if (first >= end) return;
  auto run = runs_.upper_bound(first);
  if (run != runs_.begin() && std::prev(run)->second >= first) --run;
  for (; run != runs_.end() && run->first <= end; run = runs_.erase(run)) {
    first = std::min(first, run->first);
    end = std::max(end, run->second);
  }
  runs_[first] = end;
}

bool ByteSet::covers(uint64_t first, uint64_t end) const {
  const auto next = runs_.upper_bound(first);
  return first >= end || (next != runs_.begin() && std::prev(next)->second >= end);
}

uint64_t ByteSet::count_in(uint64_t first, uint64_t end) const {
  uint64_t count = 0;
  for (const auto& run : runs_) count += std::clamp(run.second, first, end) - std::clamp(run.first, first, end);
  return count;
}

std::string encode_journal(std::string_view fingerprint, const ByteSet& written) {
  std::string text = fmt::format("togguf journal 1 {}\n", fingerprint);
  for (const auto& [first, end] : written.runs()) text += fmt::format("{} {}\n", first, end);
  return fmt::format("{}checksum {}\n", text, checksum(text));
}

ByteSet decode_journal(std::string_view fingerprint, std::string_view journal) {
  std::istringstream lines{std::string(journal)};
  std::string title;
  std::getline(lines, title);
  ByteSet written;
  for (uint64_t first = 0, end = 0; lines >> first >> end;) written.add(first, end);
  return encode_journal(fingerprint, written) == journal ? written : ByteSet();
}

}  // namespace togguf::pipeline
