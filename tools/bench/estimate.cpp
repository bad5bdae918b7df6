#include "tools/bench/estimate.h"

#include <fcntl.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>

#include "convert/delivery.h"
#include "convert/report_json.h"
#include "convert/request.h"
#include "io/os/temporary_folder.h"
#include "io/store/s3/location.h"
#include "io/store/s3/upload.h"
#include "pipeline/plan/parts.h"
#include "tools/bench/disk_probe.h"
#include "tools/bench/model_samples.h"
#include "tools/synth/noise.h"

namespace togguf::tools {
namespace {

// Writes ever more, up to `most_bytes`, until that takes a good part of the time allowed.
class WriteProbe {
 public:
  WriteProbe(const EstimateOptions& options, const pipeline::StreamOptions& stream, RunTotals& totals)
      : options_(options),
        stream_(stream),
        totals_(totals),
        is_bucket_(io::s3::is_url(options.output.native())),
        folder_(is_bucket_ ? options.scratch.value_or(pipeline::default_scratch()) : io::folder_of(options.output)) {}

  double bytes_per_second(uint64_t most_bytes) {
    const double disk =
        rate_of(most_bytes, [&](uint64_t size) { return disk_seconds({}, folder_ / "probe", size, stream_); });
    if (!is_bucket_) return disk;
    const io::s3::Location location = io::s3::Location::parse(options_.output.string());
    const io::s3::Bucket bucket(location.bucket);
    const std::string key = fmt::format("{}.{}", location.key, folder_.path().filename().string());
    return std::min(disk, rate_of(most_bytes, [&](uint64_t size) { return upload_seconds(bucket, key, size); }));
  }

 private:
  double rate_of(uint64_t most_bytes, const std::function<double(uint64_t size)>& seconds_for) {
    constexpr uint64_t kLargestProbe = uint64_t{1} << 30;
    most_bytes = std::min(most_bytes, kLargestProbe);
    for (uint64_t size = std::min<uint64_t>(32 << 20, most_bytes);; size = std::min(4 * size, most_bytes)) {
      const double seconds = seconds_for(size);
      totals_.bytes_written += size;
      if (size == most_bytes || seconds > options_.sample_seconds / 4) return static_cast<double>(size) / seconds;
    }
  }

  double upload_seconds(const io::s3::Bucket& bucket, const std::string& key, uint64_t size) const {
    const io::File file(folder_ / "noise", O_RDWR | O_CREAT);
    std::string noise(4 << 20, '\0');
    const NoiseSource source;
    for (uint64_t at = file.size(); at < size; at += noise.size()) {
      source.fill(Noise::fp8_codes, at, std::as_writable_bytes(std::span(noise)));
      file.write_at(at, std::string_view(noise).substr(0, size - at));
    }
    const Stopwatch stopwatch;
    io::s3::upload_file(bucket, key, file, {});
    const double seconds = stopwatch.seconds();
    bucket.remove(key);
    return seconds;
  }

  const EstimateOptions& options_;
  const pipeline::StreamOptions& stream_;
  RunTotals& totals_;
  const bool is_bucket_;
  io::TemporaryFolder folder_;
};

uint64_t largest_tensor_of(const pipeline::Plan& plan) {
  uint64_t largest = 0;
  for (const pipeline::PlannedTensor& tensor : plan.tensors) {
    largest = std::max(largest, byte_size(tensor.placements.at(0).type, element_count(tensor.view.shape())));
  }
  return largest;
}

}  // namespace

void advise(TypeEstimate& estimate, const EstimateReport& rates, uint64_t largest_tensor_bytes) {
  constexpr double kPartSeconds = 600;
  constexpr double kMostThreads = 1024;
  constexpr uint64_t kSplitsOfAPart = 8;  // they share out evenly, and three of them are a part's scratch
  constexpr uint64_t kGigabyte = 1'000'000'000;
  constexpr uint64_t kLargestSplit = 48 * kGigabyte;
  const double reading = static_cast<double>(estimate.bytes_read) / rates.read_bytes_per_second;
  const double writing = static_cast<double>(estimate.bytes_written) / rates.write_bytes_per_second;
  const double computing = estimate.core_seconds / rates.stream.threads;
  const double work = std::max({reading, computing, writing});
  estimate.limit = work == computing ? "compute" : work == reading ? "read" : "write";
  estimate.seconds = rates.plan_seconds + work;
  estimate.useful_threads = static_cast<unsigned>(
      std::clamp(std::ceil(estimate.core_seconds / std::max(reading, writing)), 1.0, kMostThreads));

  const auto wanted = static_cast<uint64_t>(std::max(1.0, std::ceil(work / kPartSeconds)));
  const uint64_t even = std::min(estimate.bytes_written / (wanted * kSplitsOfAPart), kLargestSplit);
  estimate.split_size = round_up(std::max(even, largest_tensor_bytes + 1), kGigabyte);
  estimate.parts = std::min(wanted, divide_up(estimate.bytes_written, estimate.split_size));
  estimate.part_seconds = rates.plan_seconds + work / static_cast<double>(estimate.parts);
}

EstimateReport run_estimate(const EstimateOptions& options, const Observer& observer) {
  const convert::Session session(observer, options.resources);
  const pipeline::StreamOptions stream = session.quiet_stream();
  const ConvertOptions conversion = {.source = options.source, .output = options.output, .types = options.types};
  Notices unreported;
  pipeline::Request request = convert::request_of(conversion, unreported);
  convert::check_delivery(conversion);
  request.recipe.allow_missing_imatrix = true;  // the output is thrown away
  EstimateReport report;
  WriteProbe probe(options, stream, report.totals);

  session.step("planning");
  const pipeline::Source source = pipeline::load_source(request);
  for (const std::string& type : std::vector(request.types)) {
    request.types = {type};
    const pipeline::Plan plan = pipeline::make_plan(request, source);
    const pipeline::Share all = pipeline::deal_files(plan, 1).at(0);
    if (report.types.empty()) {
      report.plan_seconds = session.seconds();
      session.step("measuring the source");
      const ReadSample reading = sample_reading(plan, options.sample_seconds, stream);
      report.read_bytes_per_second = std::max(reading.bytes_per_second, 1.0);
      report.stream = convert::facts_of(reading.stream);
      report.totals.bytes_read += reading.stream.bytes_read;
      session.step("measuring the output's place");
      report.write_bytes_per_second = probe.bytes_per_second(all.bytes_written);
    }
    session.step("converting samples to " + type);
    const ComputeSample computing = sample_computing(plan, options.sample_seconds, stream);
    report.totals.bytes_read += computing.bytes_read;
    report.types.push_back({type, all.bytes_read, all.bytes_written, computing.core_seconds});
    advise(report.types.back(), report, largest_tensor_of(plan));
  }
  report.totals.seconds = session.seconds();
  return report;
}

std::string estimate_json(const EstimateReport& report) {
  nlohmann::json object = convert::totals_json(report.totals);
  object.update({{"read_bytes_per_second", report.read_bytes_per_second},
                 {"write_bytes_per_second", report.write_bytes_per_second},
                 {"plan_seconds", report.plan_seconds},
                 {"threads", report.stream.threads},
                 {"reader", report.stream.reader}});
  for (const TypeEstimate& type : report.types) {
    object["estimates"].push_back({{"type", type.type},
                                   {"bytes_read", type.bytes_read},
                                   {"bytes_written", type.bytes_written},
                                   {"core_seconds", type.core_seconds},
                                   {"seconds", type.seconds},
                                   {"limit", type.limit},
                                   {"useful_threads", type.useful_threads},
                                   {"parts", type.parts},
                                   {"split_size", type.split_size},
                                   {"part_seconds", type.part_seconds}});
  }
  return convert::json_text(object);
}

}  // namespace togguf::tools
