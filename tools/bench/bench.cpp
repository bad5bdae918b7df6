#include "tools/bench/bench.h"

#include <algorithm>
#include <chrono>

#include "io/os/temporary_folder.h"
#include "pipeline/run.h"
#include "tools/bench/disk_probe.h"

namespace togguf::tools {
namespace {

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

class DiskBench {
 public:
  DiskBench(const BenchOptions& options, BenchReport& report)
      : options_(options), report_(report), folder_(options.folder) {
    options.on_step("writing a checkpoint");
    SynthOptions checkpoint = options.checkpoint;
    checkpoint.on_progress = [&options](uint64_t, uint64_t) { options.stream.throw_if_stopped(); };
    report.checkpoint = synthesize(folder_ / "checkpoint", checkpoint);
    report.bytes_written += report.checkpoint.bytes;
    for (const auto& entry : std::filesystem::directory_iterator(folder_ / "checkpoint")) {
      if (entry.path().extension() == ".safetensors") shards_.push_back(entry.path());
    }
    std::ranges::sort(shards_);
  }

  void measure_disk() {
    options_.on_step("measuring the disk");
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
    options_.on_step("converting to " + type);
    pipeline::Request request{.source = folder_ / "checkpoint", .output = folder_ / "model.gguf", .types = {type}};
    request.recipe.allow_missing_imatrix = true;  // the output is thrown away
    std::vector<double> times(options_.rounds);
    std::vector<double> limits(options_.rounds);
    pipeline::RunReport run;
    for (uint32_t round = 0; round < options_.rounds; ++round) {
      evict_from_cache(shards_);
      const auto began = std::chrono::steady_clock::now();
      run = pipeline::run_plan(pipeline::make_plan(request), options_.stream);
      times[round] = std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
      io::remove_file(request.output);
      report_.bytes_read += run.stream.bytes_read;
      report_.bytes_written += run.bytes_written;
      limits[round] = probe(shards_, run.bytes_written);
    }
    report_.conversions.push_back({type, run.bytes_written, median_of(times), median_of(limits), run.stream});
  }

 private:
  double probe(std::span<const Path> inputs, uint64_t write_bytes) {
    if (!inputs.empty()) report_.bytes_read += report_.checkpoint.bytes;
    report_.bytes_written += write_bytes;
    return disk_seconds(inputs, folder_ / "probe", write_bytes, options_.stream);
  }

  const BenchOptions& options_;
  BenchReport& report_;
  io::TemporaryFolder folder_;
  std::vector<Path> shards_;
};

}  // namespace

BenchReport run_bench(const BenchOptions& options) {
  BenchReport report;
  if (!options.kernels_only) {
    DiskBench disk(options, report);
    disk.measure_disk();
    for (const std::string& type : options.types) disk.measure_conversion(type);
  }
  options.on_step("measuring the kernels");
  report.decoders = measure_decoders(options.kernel_seconds, options.stream);
  report.quantizers = measure_quantizers(options.kernel_seconds, options.stream);
  return report;
}

}  // namespace togguf::tools
