#include "convert/delivery.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "io/os/program.h"
#include "io/store/file_digest.h"
#include "io/store/http/retry.h"
#include "io/store/s3/location.h"
#include "pipeline/output/checksums.h"
#include "pipeline/output/leftovers.h"

namespace togguf::convert {
namespace {

void check_output_url(const Path& output) {
  if (output.native().starts_with("hf://")) {
    throw UsageError(Code{"output-on-hub"}, "{}: togguf does not write to the Hub itself", output.string());
  }
  if (!io::s3::is_url(output.native())) return;
  const std::string key = io::s3::Location::parse(output.string()).key;
  if (key.empty() || key.ends_with('/')) {
    throw UsageError(Code{"bad-url"}, "{}: is a folder; name a file in it", output.string());
  }
}

void append_notices(Notices& notices, const Notices& more) { notices.insert(notices.end(), more.begin(), more.end()); }

}  // namespace

void check_delivery(const ConvertOptions& options) {
  check_output_url(options.output);
  if (options.mmproj) check_output_url(*options.mmproj);
  const DeliveryOptions& delivery = options.delivery;
  if (!delivery.program && !delivery.program_arguments.empty()) {
    throw UsageError(Code{"arguments-without-program"}, "there is no program to give arguments to");
  }
  if (delivery.program && !options.dry_run) io::require_program(*delivery.program);
}

Delivery::Delivery(const ConvertOptions& options, pipeline::Plan& plan, std::span<const size_t> files,
                   const Session& session, const pipeline::StreamOptions& stream)
    : options_(options),
      plan_(plan),
      files_(files),
      session_(session),
      stream_(stream),
      label_(options.part.count > 1 ? fmt::format("part-{}-of-{}", options.part.index + 1, options.part.count) : ""),
      hook_(options.delivery),
      bucket_(plan, files, options.checksums, stream),
      digests_(plan.files.size()) {
  std::ranges::transform(plan.files, std::back_inserter(names_), &pipeline::PlannedFile::path);
}

pipeline::RunReport Delivery::run() {
  std::vector<size_t> on_disk;
  std::ranges::remove_copy_if(files_, std::back_inserter(on_disk), [this](size_t file) { return bucket_.has(file); });
  if (on_disk.size() < files_.size()) {
    staging_.emplace(options_.delivery.scratch.value_or(pipeline::default_scratch()), plan_, files_, label_);
    bucket_.review_earlier_work();
  }
  const bool hands_on = staging_ || options_.delivery.program || options_.delivery.on_file;
  pipeline::RunReport report = hands_on ? convert_and_hand_on() : pipeline::run_plan(plan_, files_, stream_);
  if (staging_) finish_bucket(report);
  if (options_.checksums) write_checksums();
  if (report.bytes_written > 0) {
    append_notices(report.notices, pipeline::name_stale_checksums(plan_, on_disk, checksum_lists_));
  }
  append_notices(report.notices, bucket_.name_leftovers(checksum_lists_, options_.part));
  return report;
}

pipeline::RunReport Delivery::convert_and_hand_on() {
  using enum pipeline::Courier::Space;
  // One file is hashed and begun while the last parts of another are sent.
  constexpr size_t kUploadsAtOnce = 2;
  const pipeline::Courier::Space space = staging_ ? is_freed : options_.delivery.program ? may_be_freed : stays_taken;
  std::optional<pipeline::Staging::Redirection> redirection;
  if (staging_) redirection.emplace(*staging_, plan_);
  pipeline::Courier courier(staging_ ? kUploadsAtOnce : 1, space, stream_,
                            [this](size_t file, bool is_earlier) { deliver(file, is_earlier); });
  std::vector<size_t> to_make;
  uint64_t to_upload = 0;
  for (const size_t file : files_) {
    if (staging_ && bucket_.has_already(file)) {
      staging_->discard(file);
      courier.add(file, /*is_earlier=*/true);
    } else {
      to_make.push_back(file);
      if (bucket_.has(file)) to_upload += plan_.files[file].size;
    }
  }
  // After a failed delivery, a receipt spares the rerun the conversion.
  const pipeline::Receipt receipt = space == stays_taken ? pipeline::Receipt::dropped : pipeline::Receipt::kept;
  const Stopwatch stopwatch;
  pipeline::RunReport report =
      pipeline::run_plan(plan_, to_make, stream_, {.unsplit_files = receipt, .courier = &courier});

  if (space != stays_taken && courier.load() > 0) session_.step("delivering");
  const uint64_t sent_before = bucket_.sent_bytes();
  courier.wait([&] {
    if (stream_.on_progress && to_upload > sent_before) {
      stream_.on_progress(bucket_.sent_bytes() - sent_before, to_upload - sent_before);
    }
    return false;
  });
  if (staging_ && courier.seconds_waited() > stopwatch.seconds() / 2) report.stream.limit = pipeline::Stage::write;
  return report;
}

void Delivery::deliver(size_t file, bool is_earlier) {
  if (staging_ && bucket_.has(file)) {
    if (!bucket_.has_already(file)) bucket_.upload(file, staging_->path_of(file));
    if (!bucket_.is_waiting(file)) announce(file, bucket_.sha256_of(file), bucket_.has_already(file));
    return;
  }
  if (options_.checksums) digests_[file] = io::sha256_of_file(names_[file], io::http::StopScope::throw_if_stopped);
  announce(file, digests_[file], is_earlier);
}

void Delivery::announce(size_t file, const std::string& sha256, bool is_earlier) {
  hook_({names_[file], plan_.files[file].type_name, plan_.files[file].size, sha256, is_earlier});
}

void Delivery::finish_bucket(pipeline::RunReport& report) {
  for (const auto& [file, sha256] : bucket_.finish()) announce(file, sha256, /*is_earlier=*/false);
  for (const size_t file : files_) {
    if (bucket_.has_already(file)) report.bytes_resumed += plan_.files[file].size;
    if (bucket_.has(file) && bucket_.is_waiting(file)) report.waiting_files.push_back(file);
  }
  report.stream.bytes_read += bucket_.bytes_read();
  append_notices(report.notices, bucket_.notices());
}

void Delivery::write_checksums() {
  std::vector<size_t> on_disk;
  std::map<Path, std::string> texts;  // of the models in a bucket
  for (const size_t file : files_) {
    if (!bucket_.has(file)) {
      on_disk.push_back(file);
      continue;
    }
    texts[plan_.files[file].whole] += pipeline::checksum_line(bucket_.sha256_of(file), names_[file]);
  }
  checksum_lists_ = pipeline::write_checksums(plan_, on_disk, label_, stream_, digests_);
  for (const Path& list : checksum_lists_) hook_({.path = list, .bytes = std::filesystem::file_size(list)});
  for (const auto& [whole, text] : texts) {
    const Path& list = checksum_lists_.emplace_back(pipeline::checksum_list_path(whole, label_));
    bucket_.put_text(whole, list, text);
    hook_({.path = list, .bytes = text.size()});
  }
}

}  // namespace togguf::convert
