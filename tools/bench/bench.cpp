#include "tools/bench/bench.h"

#include <algorithm>

#include "base/text.h"
#include "convert/request.h"
#include "convert/session.h"
#include "io/os/temporary_folder.h"
#include "pipeline/run.h"
#include "simd/target.h"
#include "tools/bench/disk_probe.h"
#include "tools/bench/kernel_rates.h"
#include "tools/synth/synth.h"

namespace togguf::tools {
namespace {

constexpr uint64_t kDefaultBenchBytes = 2'000'000'000;

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

class DiskBench {
 public:
  DiskBench(const BenchOptions& options, const convert::Session& session, BenchReport& report)
      : options_(options),
        session_(session),
        stream_(session.quiet_stream()),
        report_(report),
        folder_(options.folder) {
    session.step("writing a checkpoint");
    SynthOptions checkpoint = options.checkpoint;
    if (!checkpoint.layers && !checkpoint.size && lower_case(checkpoint.shape) != "tiny")
      checkpoint.size = kDefaultBenchBytes;
    report.checkpoint = synthesize(folder_ / "checkpoint", checkpoint, {.stop = stream_.stop});
    report.totals.bytes_written += report.checkpoint.bytes;
    for (const auto& entry : std::filesystem::directory_iterator(folder_ / "checkpoint")) {
      if (entry.path().extension() == ".safetensors") shards_.push_back(entry.path());
    }
    std::ranges::sort(shards_);
  }

  void measure_disk() {
    session_.step("measuring the disk");
    std::vector<double> reads(options_.rounds);
    std::vector<double> writes(options_.rounds);
    for (uint32_t round = 0; round < options_.rounds; ++round) {
      reads[round] = probe(shards_, 0);
      writes[round] = probe({}, report_.checkpoint.bytes);
    }
    report_.read_seconds = median_of(reads);
    report_.write_seconds = median_of(writes);
  }

  // The probe and the conversion take turns, since a disk's speed drifts.
  void measure_conversion(const std::string& type) {
    session_.step("converting to " + type);
    pipeline::Request request{.source = folder_ / "checkpoint", .output = folder_ / "model.gguf", .types = {type}};
    request.recipe.allow_missing_imatrix = true;  // the output is thrown away
    std::vector<double> times(options_.rounds);
    std::vector<double> limits(options_.rounds);
    pipeline::RunReport run;
    for (uint32_t round = 0; round < options_.rounds; ++round) {
      evict_from_cache(shards_);
      const Stopwatch stopwatch;
      run = pipeline::run_plan(pipeline::make_plan(request), stream_);
      times[round] = stopwatch.seconds();
      io::remove_file(request.output);
      report_.totals.bytes_read += run.stream.bytes_read;
      report_.totals.bytes_written += run.bytes_written;
      limits[round] = probe(shards_, run.bytes_written);
    }
    report_.conversions.push_back({type, run.stream.bytes_read, run.bytes_written, median_of(times), median_of(limits),
                                   convert::facts_of(run.stream)});
  }

 private:
  double probe(std::span<const Path> inputs, uint64_t write_bytes) {
    if (!inputs.empty()) report_.totals.bytes_read += report_.checkpoint.bytes;
    report_.totals.bytes_written += write_bytes;
    return disk_seconds(inputs, folder_ / "probe", write_bytes, stream_);
  }

  const BenchOptions& options_;
  const convert::Session& session_;
  const pipeline::StreamOptions stream_;
  BenchReport& report_;
  io::TemporaryFolder folder_;
  std::vector<Path> shards_;
};

}  // namespace

BenchReport run_bench(const BenchOptions& options, const Observer& observer) {
  const convert::Session session(observer, options.resources);
  const std::vector<std::string> types = convert::checked_file_types(options.types);
  if (options.rounds == 0) throw UsageError("a benchmark needs at least one round");
  BenchReport report{.simd = std::string(simd::target_name())};
  if (!options.kernels_only) {
    DiskBench disk(options, session, report);
    disk.measure_disk();
    for (const std::string& type : types) disk.measure_conversion(type);
  }
  session.step("measuring the kernels");
  report.decoders = measure_decoders(options.kernel_seconds, session.quiet_stream());
  report.quantizers = measure_quantizers(options.kernel_seconds, session.quiet_stream());
  report.totals.seconds = session.seconds();
  return report;
}

}  // namespace togguf::tools
