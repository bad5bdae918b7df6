#include "togguf/bench.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/events.h"
#include "cli/shared_options.h"
#include "cli/signals.h"
#include "cli/synth.h"
#include "cli/terminal.h"
#include "togguf/estimate.h"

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

void print_estimates(const EstimateReport& report) {
  print_line(fmt::format("The source reads at {:.2f} GB/s, and the output writes at {:.2f} GB/s. Planning takes {}.",
                         report.read_bytes_per_second / 1e9, report.write_bytes_per_second / 1e9,
                         format_duration(report.plan_seconds)));
  for (const TypeEstimate& type : report.types) {
    print_line("");
    print_line(fmt::format("{}: reads {} and writes {}", type.type, format_bytes(type.bytes_read),
                           format_bytes(type.bytes_written)));
    print_line(fmt::format("  Here, on {}: about {}; the limit is {}", counted(report.stream.threads, "thread"),
                           format_duration(type.seconds), type.limit));
    print_line(fmt::format("  --threads {} would keep up with reading and writing", type.useful_threads));
    print_line(type.parts == 1
                   ? "  One part is enough"
                   : fmt::format("  {} parts with --split-max-size {}G: about {} each, on machines like this one",
                                 type.parts, type.split_size / 1'000'000'000, format_duration(type.part_seconds)));
  }
}

}  // namespace

int bench_command(CommandLine& line) {
  BenchOptions options;
  bool json = false;
  std::optional<Path> place;
  EstimateOptions model;
  line.optional("DIR", "", "A folder on the disk to measure; it is left as it was. Default: . With -o, a model",
                store(place));
  line.optional("-o,--output", "OUT", "Estimate converting that model to here; OUT is not written",
                store(model.output));
  line.optional("--scratch", "DIR", "As for convert", store(model.scratch));
  line.optional("--type", "TYPE[,TYPE...]",
                fmt::format("The conversions to time. Default: {}; with -o, {}", join(options.types, ","),
                            join(model.types, ",")),
                [&](const std::string& names) { model.types = options.types = parse_name_list(names); });
  line.optional("--rounds", "N", "Each time is the median of N. Default: 3", store(options.rounds, parse_count));
  line.flag("--kernels-only", "Do not touch the disk", options.kernels_only);
  line.flag("--json", "Print one JSON object", json);
  add_checkpoint_options(line, options.checkpoint);
  add_resource_options(line, options.resources);
  line.examples(
      "  togguf bench /mnt/nvme\n"
      "  togguf bench s3://checkpoints/DeepSeek-V3 -o s3://quantized/model.gguf --type q4_k_m\n"
      "  togguf bench --shape deepseek-v3 --layers 1 --experts 32 --vocabulary 8192 --type q4_k_m\n"
      "  togguf bench --kernels-only --json");
  line.parse();

  stop_on_signals();
  const auto print_step = [](std::string_view step) { print_status(fmt::format("togguf: {}", step)); };
  const Observer observer = {.on_step = wants_events() ? emit_step : +print_step, .stop = &stop_flag()};
  if (!model.output.empty()) {
    if (options.kernels_only) throw UsageError("--kernels-only and -o exclude each other");
    model.source = place.value_or("");
    model.resources = options.resources;
    const EstimateReport report = estimate_conversion(model, observer);
    json ? print_json(report) : print_estimates(report);
    return 0;
  }
  options.folder = place.value_or(options.folder);
  if (options.folder.native().find("://") != std::string::npos)
    throw UsageError("to measure a remote model, add -o OUT");
  const BenchReport report = run_benchmark(options, observer);
  json ? print_json(report) : print_bench_tables(report);
  return 0;
}

}  // namespace togguf::cli
