#include "pipeline/output/stored_set.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "io/store/remote/remote.h"
#include "io/store/s3/location.h"
#include "io/store/s3/upload.h"
#include "pipeline/plan/fingerprint.h"

namespace togguf::pipeline {
namespace {

constexpr const char* kReceiptField = "togguf-receipt";
constexpr const char* kDigestField = "sha256";

std::optional<Journal> receipt_in(const io::s3::Object& object) {
  const auto field = object.metadata.find(kReceiptField);
  if (field == object.metadata.end()) return std::nullopt;
  const std::vector<std::string> words = split(field->second, ' ');
  const std::optional<uint64_t> digest = parse_whole_number(words.back());
  if (words.size() != 4 || !digest) return std::nullopt;
  Journal receipt = {.fingerprint = words[0], .stamp = words[1], .place = words[2], .digest = *digest};
  receipt.written.add(0, object.size);
  return receipt;
}

std::set<std::string> keys_of(const std::vector<io::s3::Object>& objects) {
  std::set<std::string> keys;
  for (const io::s3::Object& object : objects) keys.insert(object.key);
  return keys;
}

}  // namespace

FoundWork StoredOutput::as_work() const {
  FoundWork work = {.name_is_taken = named.object.has_value(), .name_has_planned_header = named.receipt.has_value()};
  if (const std::optional<Journal>& receipt = is_waiting() ? waiting.receipt : named.receipt) {
    work.progress = is_waiting() ? Progress::waiting : Progress::named;
    work.journal = *receipt;
  }
  return work;
}

StoredSet::StoredSet(const Plan& plan, const Path& whole)
    : plan_(plan),
      bucket_(io::s3::Location::parse(whole.string()).bucket),
      whole_key_(io::s3::Location::parse(whole.string()).key) {
  for (size_t file = 0; file < plan.files.size(); ++file) {
    if (plan.files[file].whole == whole) keys_[file] = io::s3::Location::parse(plan.files[file].path.string()).key;
  }
}

io::s3::Fields StoredSet::metadata_of(const Journal& receipt, const std::string& sha256) {
  io::s3::Fields fields = {
      {kReceiptField, fmt::format("{} {} {} {}", receipt.fingerprint, receipt.stamp, receipt.place, receipt.digest)}};
  if (!sha256.empty()) fields[kDigestField] = sha256;
  return fields;
}

std::string StoredSet::stem() const {
  constexpr std::string_view kSuffix = ".gguf";
  return whole_key_.substr(0, whole_key_.size() - (whole_key_.ends_with(kSuffix) ? kSuffix.size() : 0));
}

std::vector<io::s3::Object> StoredSet::list() const { return bucket_.list(stem(), /*by_folder=*/true).objects; }

bool StoredSet::has_waiting_files(const std::vector<io::s3::Object>& listed) const {
  const std::set<std::string> present = keys_of(listed);
  return std::ranges::any_of(keys_, [&](const auto& entry) { return present.contains(key_of(entry.first, true)); });
}

StoredFile StoredSet::look_at(size_t file, bool waiting) const {
  StoredFile stored = {.object = bucket_.head(key_of(file, waiting))};
  if (!stored.object || stored.object->size != plan_.files[file].size) return stored;
  stored.receipt = receipt_in(*stored.object);
  const auto field = stored.object->metadata.find(kDigestField);
  const std::string digest = field == stored.object->metadata.end() ? "" : field->second;
  if (digest.size() == 64 && digest.find_first_not_of("0123456789abcdef") == std::string::npos) stored.sha256 = digest;
  return stored;
}

StoredOutputs StoredSet::look_at(const std::vector<io::s3::Object>& listed) const {
  constexpr size_t kLooksAtOnce = 16;
  const std::set<std::string> present = keys_of(listed);
  StoredOutputs outputs;
  std::vector<size_t> found;
  for (const auto& [file, key] : keys_) {
    outputs[file] = {};
    if (present.contains(key) || present.contains(key_of(file, true))) found.push_back(file);
  }
  const auto look = [&](size_t index) {
    // In this order, a file that another part is renaming is seen under one name at least.
    StoredOutput& output = outputs.at(found[index]);
    if (present.contains(key_of(found[index], true))) output.waiting = look_at(found[index], true);
    output.named = look_at(found[index], false);
  };
  io::in_parallel(found.size(), look, kLooksAtOnce);
  for (const size_t file : found) {
    const std::string planned = resume_fingerprint(plan_, file);
    for (StoredFile* stored : {&outputs[file].named, &outputs[file].waiting}) {
      if (stored->receipt && stored->receipt->fingerprint != planned) stored->receipt.reset();
    }
  }
  return outputs;
}

void StoredSet::rename(size_t file, const StoredOutput& output) const {
  const io::s3::Object& waiting = output.waiting.object.value();  // NOLINT(bugprone-unchecked-optional-access)
  try {
    io::s3::copy_object(bucket_, waiting, key_of(file));
  } catch (const Error& error) {
    const std::optional<io::s3::Object> named = bucket_.head(key_of(file));
    if (named && named->metadata == waiting.metadata) return;  // another part was faster
    const std::string_view code = error.code();
    if (code == "not-found" || code == "source-changed") throw changed_meanwhile(bucket_.url_of(waiting.key));
    throw;
  }
  bucket_.remove(waiting.key);
}

std::vector<size_t> StoredSet::swap_in(const StoredOutputs& outputs) const {
  constexpr size_t kRenamesAtOnce = 4;
  std::vector<size_t> files;
  for (const auto& [file, output] : outputs) {
    if (output.is_waiting()) files.push_back(file);
  }
  if (files.empty()) return files;
  const StoredOutput& first = outputs.at(files[0]);
  if (files.size() > 1 && first.named.object) io::s3::remove_unless_replaced(bucket_, *first.named.object);
  const auto rename_other = [&](size_t index) { rename(files[index + 1], outputs.at(files[index + 1])); };
  io::in_parallel(files.size() - 1, rename_other, kRenamesAtOnce);
  rename(files[0], first);
  return files;
}

}  // namespace togguf::pipeline
