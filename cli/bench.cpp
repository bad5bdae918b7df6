#include "tools/bench/bench.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/progress.h"
#include "cli/shared_options.h"
#include "cli/signals.h"
#include "cli/synth.h"
#include "cli/terminal.h"
#include "simd/target.h"

namespace togguf::cli {
namespace {

constexpr uint64_t kDefaultBenchBytes = 2'000'000'000;

double per_second(uint64_t count, double seconds) { return static_cast<double>(count) / seconds; }

void print_kernel_table(std::string_view heading, std::string_view bytes, const std::vector<tools::KernelRate>& rates) {
  print_line(fmt::format("{:<28}{:>14}{:>14}", fmt::format("{}, one {} core", heading, simd::target_name()),
                         "M weights/s", bytes));
  for (const tools::KernelRate& rate : rates) {
    print_line(fmt::format("  {:<26}{:>14.1f}{:>14.3f}", rate.name, rate.weights_per_second / 1e6,
                           rate.weights_per_second * rate.bytes_per_weight / 1e9));
  }
}

void print_bench_tables(const tools::BenchReport& report) {
  print_kernel_table("Decoders", "GB/s read", report.decoders);
  print_line("");
  print_kernel_table("Quantizers", "GB/s written", report.quantizers);
  if (report.conversions.empty()) return;

  const tools::SynthReport& checkpoint = report.checkpoint;
  print_line("");
  print_line(fmt::format("Disk: reads {:.2f} GB/s, writes {:.2f} GB/s",
                         per_second(checkpoint.bytes, report.read_seconds) / 1e9,
                         per_second(checkpoint.bytes, report.write_seconds) / 1e9));
  print_line("Checkpoint: " + describe_checkpoint(checkpoint));
  print_line("");
  print_line(fmt::format("{:<22}{:>10}{:>9}{:>11}{:>13}{:>12}{:>12}  {}",
                         fmt::format("Cold, threads: {}", report.conversions.front().stream.threads), "output",
                         "seconds", "GB/s read", "M weights/s", "disk alone", "over disk", "limit"));
  for (const tools::ConversionRate& rate : report.conversions) {
    print_line(fmt::format("  {:<20}{:>10}{:>9.2f}{:>11.2f}{:>13.0f}{:>10.2f} s{:>11.2f}x  {}", rate.type,
                           format_bytes(rate.bytes_written), rate.seconds,
                           per_second(checkpoint.bytes, rate.seconds) / 1e9,
                           per_second(checkpoint.weights, rate.seconds) / 1e6, rate.disk_seconds,
                           rate.seconds / rate.disk_seconds, name_of(rate.stream.limit)));
  }
}

nlohmann::json kernel_rates_json(const std::vector<tools::KernelRate>& rates) {
  nlohmann::json list = nlohmann::json::array();
  for (const tools::KernelRate& rate : rates) {
    list.push_back({{"name", rate.name},
                    {"weights_per_second", rate.weights_per_second},
                    {"bytes_per_second", rate.weights_per_second * rate.bytes_per_weight}});
  }
  return list;
}

void print_bench_json(const tools::BenchReport& report, double seconds) {
  nlohmann::json object = run_json(seconds, report.bytes_read, report.bytes_written);
  object.update({{"simd", simd::target_name()},
                 {"decoders", kernel_rates_json(report.decoders)},
                 {"quantizers", kernel_rates_json(report.quantizers)}});
  const tools::SynthReport& checkpoint = report.checkpoint;
  if (!report.conversions.empty()) {
    object["checkpoint"] = {{"bytes", checkpoint.bytes}, {"weights", checkpoint.weights}};
    object["disk"] = {{"read_bytes_per_second", per_second(checkpoint.bytes, report.read_seconds)},
                      {"write_bytes_per_second", per_second(checkpoint.bytes, report.write_seconds)}};
  }
  for (const tools::ConversionRate& rate : report.conversions) {
    object["conversions"].push_back({{"type", rate.type},
                                     {"seconds", rate.seconds},
                                     {"disk_seconds", rate.disk_seconds},
                                     {"weights_per_second", per_second(checkpoint.weights, rate.seconds)},
                                     {"bytes_read", rate.stream.bytes_read},
                                     {"bytes_written", rate.bytes_written},
                                     {"threads", rate.stream.threads},
                                     {"limit", name_of(rate.stream.limit)}});
  }
  print_json(object);
}

}  // namespace

int bench_command(CommandLine& line) {
  tools::BenchOptions options;
  bool json = false;
  line.optional("DIR", "", "A folder on the disk to measure; it is left as it was. Default: .", store(options.folder));
  line.optional("--type", "TYPE[,TYPE...]", "The conversions to time. Default: " + join(options.types, ","),
                store(options.types, parse_file_types));
  line.optional("--rounds", "N", "Each time is the median of N. Default: 3", store(options.rounds, parse_count));
  line.flag("--kernels-only", "Do not touch the disk", options.kernels_only);
  line.flag("--json", "Print one JSON object", json);
  add_checkpoint_options(line, options.checkpoint);
  add_stream_options(line, options.stream);
  line.examples(
      "  togguf bench /mnt/nvme\n"
      "  togguf bench --shape deepseek-v3 --layers 1 --experts 32 --vocabulary 8192 --type q4_k_m\n"
      "  togguf bench --kernels-only --json");
  line.parse();
  tools::SynthOptions& checkpoint = options.checkpoint;
  if (!checkpoint.layers && !checkpoint.size && lower_case(checkpoint.shape) != "tiny")
    checkpoint.size = kDefaultBenchBytes;

  const Stopwatch stopwatch;
  options.stream.stop = &stop_on_signals();
  options.on_step = [](std::string_view step) { print_status(fmt::format("togguf: {}", step)); };
  const tools::BenchReport report = tools::run_bench(options);
  json ? print_bench_json(report, stopwatch.seconds()) : print_bench_tables(report);
  return 0;
}

}  // namespace togguf::cli
