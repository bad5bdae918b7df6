#include "evaluate/calibrate/sum_file.h"

#include <fcntl.h>

#include <cstring>
#include <numeric>

#include "base/sha256.h"
#include "base/text.h"
#include "io/os/input_log.h"

namespace togguf::evaluate {
namespace {

constexpr char kUnwritten = '-';
constexpr char kFirstHalf = 'a';
constexpr char kSecondHalf = 'b';

std::string journal_text(std::string_view identity, const SumFile::Position& position, std::string_view places) {
  const std::string text = fmt::format("{}\n{}\n{}\n{}\n", identity, position.chunks, position.batch_chunks, places);
  return text + sha256(text);
}

}  // namespace

SumFile::SumFile(const Path& path, std::string identity, const std::vector<uint64_t>& block_bytes)
    : offsets_(block_bytes.size() + 1), places_(block_bytes.size(), kUnwritten) {
  const io::InputLog::Pause looking_at_an_output;
  std::partial_sum(block_bytes.begin(), block_bytes.end(), offsets_.begin() + 1);
  identity_ =
      sha256(identity.append(reinterpret_cast<const char*>(offsets_.data()), offsets_.size() * sizeof(uint64_t)));
  file_ = io::File(path, O_RDWR | O_CREAT | O_NOFOLLOW);
  if (!restore()) {
    discarded_ = io::is_present(journal_of(path));
    io::remove_file(journal_of(path));
    io::sync_folder(io::folder_of(path));
    file_.resize(0);
    file_.preallocate(disk_bytes(block_bytes));
    file_.resize(disk_bytes(block_bytes));
  }
  saved_places_ = places_;
}

uint64_t SumFile::disk_bytes(const std::vector<uint64_t>& block_bytes) {
  return 2 * std::accumulate(block_bytes.begin(), block_bytes.end(), uint64_t{0});
}

Path SumFile::journal_of(const Path& path) { return path.string() + ".journal"; }

void SumFile::remove(const Path& path) {
  io::remove_file(journal_of(path));
  io::remove_file(io::replacement_path(journal_of(path)));
  io::remove_file(path);
}

bool SumFile::restore() {
  const Path journal = journal_of(file_.path());
  if (!io::is_file(journal) || file_.size() != 2 * offsets_.back()) return false;
  const std::string text = io::read_file(journal, 64 << 20);
  const std::vector<std::string> lines = split(text, '\n');
  if (lines.size() != 5 || lines[3].size() != places_.size()) return false;
  const Position position = {parse_whole_number(lines[1]).value_or(0), parse_whole_number(lines[2]).value_or(0)};
  if (text != journal_text(identity_, position, lines[3])) return false;
  position_ = position;
  places_ = lines[3];
  return true;
}

uint64_t SumFile::offset_of(size_t block, char place) const {
  return offsets_[block] + (place == kSecondHalf ? offsets_.back() : 0);
}

void SumFile::read(size_t block, std::span<std::byte> bytes) const {
  if (places_[block] == kUnwritten) {
    std::memset(bytes.data(), 0, bytes.size());
  } else {
    file_.read_at(offset_of(block, places_[block]), bytes);
  }
}

void SumFile::write(size_t block, std::span<const std::byte> bytes) {
  places_[block] = saved_places_[block] == kFirstHalf ? kSecondHalf : kFirstHalf;
  file_.write_at(offset_of(block, places_[block]), {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

void SumFile::save(const Position& position) {
  file_.sync();
  io::replace_file(journal_of(file_.path()), journal_text(identity_, position, places_));
  saved_places_ = places_;
  position_ = position;
}

}  // namespace togguf::evaluate
