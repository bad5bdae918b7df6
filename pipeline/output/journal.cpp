#include "pipeline/output/journal.h"

#include <algorithm>
#include <locale>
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

bool ByteSet::touches(uint64_t first, uint64_t end) const {
  const auto next = runs_.lower_bound(end);
  return first < end && next != runs_.begin() && std::prev(next)->second > first;
}

uint64_t ByteSet::count_in(uint64_t first, uint64_t end) const {
  uint64_t count = 0;
  for (const auto& run : runs_) count += std::clamp(run.second, first, end) - std::clamp(run.first, first, end);
  return count;
}

std::string encode_journal(const Journal& journal) {
  std::string text =
      fmt::format("togguf journal 2\n{} {} {} {}\n{:d} {}\n", journal.fingerprint, journal.stamp, journal.place,
                  journal.digest, journal.sealed_ns.has_value(), journal.sealed_ns.value_or(0));
  for (const auto& [first, end] : journal.written.runs()) text += fmt::format("{} {}\n", first, end);
  return fmt::format("{}checksum {}\n", text, checksum(text));
}

std::optional<Journal> decode_journal(std::string_view text) {
  std::istringstream lines{std::string(text)};
  lines.imbue(std::locale::classic());
  std::string title;
  std::getline(lines, title);
  Journal journal;
  bool is_sealed = false;
  int64_t sealed_ns = 0;
  lines >> journal.fingerprint >> journal.stamp >> journal.place >> journal.digest >> is_sealed >> sealed_ns;
  if (is_sealed) journal.sealed_ns = sealed_ns;
  for (uint64_t first = 0, end = 0; lines >> first >> end;) journal.written.add(first, end);
  return encode_journal(journal) == text ? std::optional(journal) : std::nullopt;
}

}  // namespace togguf::pipeline
