#include "togguf/bench.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/shared_options.h"
#include "cli/signals.h"
#include "cli/synth.h"
#include "cli/terminal.h"

namespace togguf::cli {
namespace {

double per_second(uint64_t count, double seconds) { return static_cast<double>(count) / seconds; }

void print_kernel_table(const BenchReport& report, std::string_view heading, std::string_view bytes,
                        const std::vector<KernelRate>& rates) {
  print_line(
      fmt::format("{:<28}{:>14}{:>14}", fmt::format("{}, one {} core", heading, report.simd), "M weights/s", bytes));
  for (const KernelRate& rate : rates) {
    print_line(fmt::format("  {:<26}{:>14.1f}{:>14.3f}", rate.name, rate.weights_per_second / 1e6,
                           rate.weights_per_second * rate.bytes_per_weight / 1e9));
  }
}

void print_bench_tables(const BenchReport& report) {
  print_kernel_table(report, "Decoders", "GB/s read", report.decoders);
  print_line("");
  print_kernel_table(report, "Quantizers", "GB/s written", report.quantizers);
  if (report.conversions.empty()) return;

  const SynthReport& checkpoint = report.checkpoint;
  print_line("");
  print_line(fmt::format("Disk: reads {:.2f} GB/s, writes {:.2f} GB/s",
                         per_second(checkpoint.bytes, report.read_seconds) / 1e9,
                         per_second(checkpoint.bytes, report.write_seconds) / 1e9));
  print_line("Checkpoint: " + describe_checkpoint(checkpoint));
  print_line("");
  print_line(fmt::format("{:<22}{:>10}{:>9}{:>11}{:>13}{:>12}{:>12}  {}",
                         fmt::format("Cold, threads: {}", report.conversions.front().stream.threads), "output",
                         "seconds", "GB/s read", "M weights/s", "disk alone", "over disk", "limit"));
  for (const ConversionRate& rate : report.conversions) {
    print_line(fmt::format("  {:<20}{:>10}{:>9.2f}{:>11.2f}{:>13.0f}{:>10.2f} s{:>11.2f}x  {}", rate.type,
                           format_bytes(rate.bytes_written), rate.seconds,
                           per_second(checkpoint.bytes, rate.seconds) / 1e9,
                           per_second(checkpoint.weights, rate.seconds) / 1e6, rate.disk_seconds,
                           rate.seconds / rate.disk_seconds, rate.stream.limit));
  }
}

}  // namespace

int bench_command(CommandLine& line) {
  BenchOptions options;
  bool json = false;
  line.optional("DIR", "", "A folder on the disk to measure; it is left as it was. Default: .", store(options.folder));
  line.optional("--type", "TYPE[,TYPE...]", "The conversions to time. Default: " + join(options.types, ","),
                store(options.types, parse_name_list));
  line.optional("--rounds", "N", "Each time is the median of N. Default: 3", store(options.rounds, parse_count));
  line.flag("--kernels-only", "Do not touch the disk", options.kernels_only);
  line.flag("--json", "Print one JSON object", json);
  add_checkpoint_options(line, options.checkpoint);
  add_resource_options(line, options.resources);
  line.examples(
      "  togguf bench /mnt/nvme\n"
      "  togguf bench --shape deepseek-v3 --layers 1 --experts 32 --vocabulary 8192 --type q4_k_m\n"
      "  togguf bench --kernels-only --json");
  line.parse();

  stop_on_signals();
  const auto print_step = [](std::string_view step) { print_status(fmt::format("togguf: {}", step)); };
  const BenchReport report = run_benchmark(options, {.on_step = print_step, .stop = &stop_flag()});
  json ? print_json(report) : print_bench_tables(report);
  return 0;
}

}  // namespace togguf::cli
