#include "io/store/excerpts.h"

#include <algorithm>

#include "base/byte_reader.h"
#include "base/sha256.h"
#include "base/text.h"
#include "io/gguf/split_name.h"
#include "io/os/file.h"

namespace togguf::io {
namespace {

constexpr Code kWrongPlan = {"wrong-plan"};
constexpr uint64_t kMostExcerptBytes = uint64_t{1} << 30;
constexpr size_t kPlanDigestBytes = 64;

thread_local Excerpts* excerpts_in_use = nullptr;

// Another version may read other ranges.
std::string plan_title() { return fmt::format("{}{}\n", Excerpts::kStart, TOGGUF_VERSION); }

void append_field(std::string& text, uint64_t number) {
  text.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void append_field(std::string& text, const std::string& bytes) {
  append_field(text, bytes.size());
  text += bytes;
}

bool is_whole_here(const Path& file, uint64_t size) {
  std::error_code absent;
  // aria2 gives a file its full size at once.
  return std::filesystem::file_size(file, absent) == size && !std::filesystem::exists(file.string() + ".aria2", absent);
}

}  // namespace

Excerpts::Excerpts(const Path& source)
    : source_(std::filesystem::absolute(source).lexically_normal()),
      is_folder_(std::filesystem::is_directory(source)) {}

Excerpts::Excerpts(const Path& source, const Path& saved) : Excerpts(source) {
  saved_ = saved;
  const std::string text = read_file(saved, 2 * kMostExcerptBytes);
  if (!text.starts_with(kStart)) throw InputError(kWrongPlan, saved, "is not a saved plan");
  if (!text.starts_with(plan_title())) throw InputError(kWrongPlan, saved, "is from another version of togguf");
  const std::string_view body = std::string_view(text).substr(0, text.size() - std::min(text.size(), kPlanDigestBytes));
  if (!text.ends_with(sha256(body))) throw InputError(saved, "is damaged or cut short; copy it again");
  ByteReader reader(body, saved, "the plan");
  reader.bytes(plan_title().size());
  while (!reader.rest().empty()) {
    WeightFile& file = files_[std::string(reader.bytes(reader.number<uint64_t>()))];
    file.size = reader.number<uint64_t>();
    for (auto left = reader.number<uint64_t>(); left > 0; --left) {
      const auto offset = reader.number<uint64_t>();
      const std::string_view bytes = reader.bytes(reader.number<uint64_t>());
      file.reads[{offset, bytes.size()}] = bytes;
    }
  }
}

std::string Excerpts::encode() const {
  std::string text = plan_title();
  text.reserve(recorded_bytes_ + recorded_bytes_ / 8);
  for (const auto& [name, file] : files_) {
    append_field(text, name);
    append_field(text, file.size);
    append_field(text, file.reads.size());
    for (const auto& [place, bytes] : file.reads) {
      append_field(text, place.first);
      append_field(text, bytes);
    }
  }
  text += sha256(text);
  return text;
}

std::string Excerpts::name_of(const Path& file) const {
  if (is_remote(file)) return {};
  const Path path = std::filesystem::absolute(file).lexically_normal();
  if (!is_folder_) {
    const auto whole_of = [](const Path& split) { return parse_split_name(split).value_or(SplitName{split}).whole; };
    return whole_of(path) == whole_of(source_) ? path.filename() : "";
  }
  const Path name = path.lexically_relative(source_);
  const bool holds_weights = name.extension() == ".safetensors" || name.extension() == ".bin";
  return holds_weights && *name.begin() != ".." ? name : "";
}

const Excerpts::WeightFile* Excerpts::recorded(const Path& file) const {
  if (saved_.empty()) return nullptr;
  const auto found = files_.find(name_of(file));
  return found == files_.end() ? nullptr : &found->second;
}

std::optional<std::string> Excerpts::mismatch(const Path& file) const {
  const WeightFile* known = recorded(file);
  if (known == nullptr) return std::nullopt;
  if (!is_whole_here(file, known->size)) return is_present(file) ? "is unfinished, or of another size" : "is missing";
  const Use real_files(nullptr);
  const File opened = File::open_to_read(file);
  const auto is_same = [&](const auto& read) {
    return opened.read_at(read.first.first, read.second.size()) == read.second;
  };
  return std::ranges::all_of(known->reads, is_same) ? std::nullopt : std::optional<std::string>("has other bytes");
}

Excerpts::Use::Use(Excerpts* excerpts) : outer_(std::exchange(excerpts_in_use, excerpts)) {}

Excerpts::Use::~Use() { excerpts_in_use = outer_; }

Excerpts* Excerpts::in_use() { return excerpts_in_use; }

std::optional<uint64_t> Excerpts::stand_in_size(const Path& file) {
  const WeightFile* known = excerpts_in_use == nullptr ? nullptr : excerpts_in_use->recorded(file);
  return known == nullptr || is_whole_here(file, known->size) ? std::nullopt : std::optional(known->size);
}

bool Excerpts::replay(const Path& file, uint64_t offset, std::span<std::byte> bytes) {
  const WeightFile* known = excerpts_in_use == nullptr ? nullptr : excerpts_in_use->recorded(file);
  if (known == nullptr) return false;
  if (const auto read = known->reads.find({offset, bytes.size()}); read != known->reads.end()) {
    std::ranges::copy(std::as_bytes(std::span(read->second)), bytes.begin());
    return true;
  }
  if (is_whole_here(file, known->size)) return false;
  // Not an Error, which planning may pass over.
  throw Failure(ErrorKind::input, kWrongPlan.name,
                fmt::format("{}: lacks a part of {} that these options need", excerpts_in_use->saved_.string(),
                            file.filename().string()));
}

void Excerpts::record(const Path& file, uint64_t offset, std::span<const std::byte> bytes) {
  Excerpts* excerpts = excerpts_in_use;
  const std::string name = excerpts == nullptr || !excerpts->saved_.empty() ? "" : excerpts->name_of(file);
  if (name.empty()) return;
  const std::lock_guard lock(excerpts->recording_);
  const auto [entry, is_new] = excerpts->files_.try_emplace(name);
  if (is_new) entry->second.size = std::filesystem::file_size(file);
  const auto [read, is_first] = entry->second.reads.try_emplace(
      {offset, bytes.size()}, reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (is_first) excerpts->recorded_bytes_ += bytes.size();
  if (excerpts->recorded_bytes_ > kMostExcerptBytes) {
    throw Failure(
        ErrorKind::input, "bad-input",
        fmt::format("{}: a saved plan would exceed the limit of {}", file.string(), format_bytes(kMostExcerptBytes)));
  }
}

}  // namespace togguf::io
