#include "pipeline/output/bucket_output.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "base/sha256.h"
#include "io/store/file_digest.h"
#include "io/store/http/retry.h"
#include "io/store/remote/remote.h"
#include "io/store/s3/location.h"
#include "io/store/s3/upload.h"
#include "pipeline/output/leftovers.h"
#include "pipeline/output/split_set.h"
#include "pipeline/plan/fingerprint.h"

namespace togguf::pipeline {
namespace {

std::string sha256_of_object(const io::s3::Bucket& bucket, const io::s3::Object& object) {
  constexpr uint64_t kRangeBytes = 8 << 20;
  Sha256 hash;
  for (uint64_t offset = 0; offset < object.size; offset += kRangeBytes) {
    const uint64_t size = std::min(kRangeBytes, object.size - offset);
    const io::s3::Fields headers = {{"if-match", object.etag},
                                    {"range", fmt::format("bytes={}-{}", offset, offset + size - 1)}};
    const std::string bytes = bucket.send({.key = object.key, .headers = headers}).body;
    if (bytes.size() != size)
      throw InputError(Code{"store-refused"}, bucket.url_of(object.key), "the server ignores ranges");
    hash.add(bytes.data(), bytes.size());
  }
  return hash.finish();
}

}  // namespace

bool is_in_bucket(const PlannedFile& file) { return io::s3::is_url(file.path.native()); }

BucketOutput::BucketOutput(const Plan& plan, std::span<const size_t> files, bool wants_checksums,
                           const StreamOptions& options)
    : plan_(plan), wants_checksums_(wants_checksums), options_(options) {
  for (const size_t file : files) {
    const Path& whole = plan.files[file].whole;
    if (is_in_bucket(plan.files[file])) own_[file].set = &sets_.try_emplace(whole, plan, whole).first->second;
  }
}

void BucketOutput::review_earlier_work() {
  for (const auto& [whole, set] : sets_) review(set);
}

// Of this part's files that have nothing better, forgets the receipts that speak of other weights.
void BucketOutput::drop_outdated(StoredOutputs& outputs, StoredFile StoredOutput::* which) {
  std::map<size_t, Journal> doubtful;
  for (const auto& [file, output] : outputs) {
    const std::optional<Journal>& receipt = (output.*which).receipt;
    if (!own_.contains(file) || !receipt || (which == &StoredOutput::named && output.is_waiting())) continue;
    const SourceStamp stamp = source_stamp(plan_, file);
    if (!stamp.is_reliable || stamp.text != receipt->stamp) doubtful[file] = *receipt;
  }
  const SourceCheck check = check_against_source(plan_, doubtful, options_);
  bytes_read_ += check.bytes_read;
  for (const size_t file : check.outdated_files) (outputs[file].*which).receipt.reset();
}

// As between parts on a disk, another part's plan id is trusted unless there is a reason for doubt.
bool BucketOutput::may_hold_another_model(size_t file, const StoredOutput& output) const {
  if (!output.named.object) return false;
  const std::optional<Journal>& receipt = output.named.receipt;
  if (!receipt || output.is_waiting()) return true;
  return !own_.contains(file) && receipt->place == source_place(plan_) &&
         receipt->stamp != source_stamp(plan_, file).text;
}

void BucketOutput::review(const StoredSet& set) {
  constexpr size_t kFilesAtOnce = 8;
  StoredOutputs outputs = set.look_at(set.list());
  drop_outdated(outputs, &StoredOutput::waiting);
  drop_outdated(outputs, &StoredOutput::named);
  const bool must_wait = outputs.size() > 1 && std::ranges::any_of(outputs, [this](const auto& entry) {
                           return may_hold_another_model(entry.first, entry.second);
                         });

  std::vector<size_t> files;
  for (const auto& [file, own] : own_) {
    if (own.set == &set) files.push_back(file);
  }
  std::atomic<bool> may_abort = true;
  const auto settle = [&](size_t index) {
    const size_t file = files[index];
    const StoredOutput& output = outputs.at(file);
    const StoredFile& best = output.is_waiting() ? output.waiting : output.named;
    OwnFile& own = own_.at(file);
    own.is_kept = best.receipt.has_value();
    own.is_waiting = own.is_kept ? output.is_waiting() : must_wait;
    if (own.is_kept && best.object && wants_checksums_) {
      own.sha256 = best.sha256.empty() ? sha256_of_object(set.bucket(), *best.object) : best.sha256;
    }
    // No other part may go on to give it its name.
    if (output.waiting.object && !output.is_waiting()) set.bucket().remove(set.key_of(file, true));
    for (const bool waiting : {false, true}) {
      if (may_abort && !io::s3::abort_uploads_of(set.bucket(), set.key_of(file, waiting))) may_abort = false;
    }
  };
  io::in_parallel(files.size(), settle, kFilesAtOnce);
  const auto missing = std::ranges::find_if(files, [this](size_t file) { return !has_already(file); });
  if (missing != files.end()) io::s3::require_writable(set.bucket(), set.key_of(*missing, must_wait));
  if (!may_abort) {
    notices_.push_back({"uploads-not-aborted",
                        fmt::format("{}: abandoned uploads cannot be listed or aborted here, so any that there are "
                                    "keep their space until a lifecycle rule removes them",
                                    set.bucket().url_of(set.whole_key()))});
  }
}

void BucketOutput::upload(size_t file, const Path& staged) {
  OwnFile& own = own_.at(file);
  const OutputNames names(staged);
  const std::optional<Journal> receipt = names.read_receipt();
  if (!receipt) throw changed_meanwhile(staged);
  const io::File bytes = io::File::open_to_read(staged);
  if (wants_checksums_) own.sha256 = io::sha256_of_file(bytes, io::http::StopScope::throw_if_stopped);
  io::s3::upload_file(own.set->bucket(), own.set->key_of(file, own.is_waiting), bytes,
                      StoredSet::metadata_of(*receipt, own.sha256), {.sent_bytes = &sent_bytes_});
  io::remove_file(staged);
  io::remove_file(names.journal);
}

std::map<size_t, std::string> BucketOutput::finish() {
  std::map<size_t, std::string> named;
  for (const auto& [whole, set] : sets_) finish(set, named);
  return named;
}

// Each part uploads before it looks, so of two that end together at least one sees the whole set.
void BucketOutput::finish(const StoredSet& set, std::map<size_t, std::string>& named) {
  const std::vector<io::s3::Object> listed = set.list();
  const auto waits_here = [&](const auto& entry) { return entry.second.set == &set && entry.second.is_waiting; };
  if (!set.has_waiting_files(listed) && std::ranges::none_of(own_, waits_here)) return;
  const StoredOutputs outputs = set.look_at(listed);
  SetWork all;
  SetWork others;
  for (const auto& [file, output] : outputs) {
    const FoundWork& work = all[file] = output.as_work();
    if (!own_.contains(file)) {
      others[file] = work;
    } else if (work.progress == Progress::none) {
      throw changed_meanwhile(plan_.files[file].path);
    } else {
      own_.at(file).is_waiting = output.is_waiting();
    }
  }
  const SetOutcome outcome = await_other_parts(plan_, others, has_two_versions(all), options_);
  bytes_read_ += outcome.bytes_read;
  if (!outcome.awaited.empty()) {
    if (std::ranges::any_of(own_, waits_here)) notices_.push_back(waiting_notice(outcome.awaited));
    return;
  }
  const std::vector<size_t> swapped = set.swap_in(outputs);
  for (const size_t file : swapped) {
    named[file] = outputs.at(file).waiting.sha256;
    if (own_.contains(file)) own_.at(file).is_waiting = false;
  }
  // A server without conditional removal lets a slow part remove what a faster one has just named.
  if (!swapped.empty() && !set.bucket().head(set.key_of(swapped[0])))
    throw changed_meanwhile(plan_.files[swapped[0]].path);
}

void BucketOutput::put_text(const Path& whole, const Path& url, const std::string& text) const {
  sets_.at(whole).bucket().send({.method = "PUT",
                                 .key = io::s3::Location::parse(url.string()).key,
                                 .headers = {{"content-type", "text/plain"}},
                                 .body = text});
}

Notices BucketOutput::name_leftovers(std::span<const Path> fresh_lists, Part part) const {
  const auto is_another_parts = [&](const std::string& list) {
    return list.ends_with(fmt::format("-of-{}.sha256", part.count)) &&
           !list.ends_with(fmt::format(".part-{}-of-{}.sha256", part.index + 1, part.count));
  };
  Notices notices;
  for (const auto& [whole, set] : sets_) {
    std::set<Path> neighbours;
    for (const io::s3::Object& object : set.list()) neighbours.insert(set.bucket().url_of(object.key));
    std::ranges::move(name_leftover_objects(plan_, whole, neighbours), std::back_inserter(notices));
    std::erase_if(neighbours, [&](const Path& path) {
      return std::ranges::count(fresh_lists, path) > 0 || is_another_parts(path);
    });
    if (sent_bytes_ > 0) std::ranges::move(name_stale_lists(whole, neighbours), std::back_inserter(notices));
  }
  return notices;
}

}  // namespace togguf::pipeline
