#include "cli/conversion_report.h"

#include <map>

#include "base/shape.h"
#include "base/text.h"
#include "cli/terminal.h"

namespace togguf::cli {
namespace {

std::string describe_output(const ConvertedFile& file) {
  std::string line = fmt::format("{}: {}, {}, {}", file.path.string(), file.type, format_bytes(file.bytes),
                                 counted(file.tensors.size(), "tensor"));
  if (file.weights != 0) line += fmt::format(", {:.2f} bits a weight", file.bits_per_weight);
  if (file.oldest_llama_cpp) line += fmt::format(", for llama.cpp build {} or later", *file.oldest_llama_cpp);
  return line;
}

std::string describe_limit(const StreamFacts& stream) {
  if (stream.limit == "compute") return "compute, on " + counted(stream.threads, "thread");
  if (stream.limit == "write") return "writing the output";
  return fmt::format("reading the source ({}{})", stream.reader, stream.io_uring ? "" : ", without io_uring");
}

// One line a tensor, with a column for each type of a ladder.
void print_tensor_table(const ConvertReport& report) {
  std::map<size_t, std::string> lines;
  for (const ConvertedFile& file : report.files) {
    for (const ConvertedTensor& tensor : file.tensors) {
      std::string& line = lines[tensor.index];
      if (line.empty()) line = fmt::format("{:<40} {:<22}", tensor.name, to_string(tensor.shape));
      line += fmt::format("  {:<7} {:>7}", tensor.type, format_bytes(tensor.bytes));
    }
  }
  for (const auto& [index, line] : lines) print_line(line);
}

void print_dry_run(const ConvertReport& report) {
  print_tensor_table(report);
  print_line("");
  for (size_t part = 0; part < report.parts.size(); ++part) {
    const PartShare& share = report.parts[part];
    print_line(
        fmt::format("{} would read {} and write {}",
                    report.parts.size() == 1 ? "The run" : fmt::format("Part {}/{}", part + 1, report.parts.size()),
                    format_bytes(share.bytes_read), format_bytes(share.bytes_written)));
    for (const size_t file : share.files) print_line("  " + describe_output(report.files[file]));
    if (report.parts.size() == 1) continue;
    for (const Path& shard : share.shards) print_line("  reads " + shard.string());
  }
  print_line(fmt::format("Memory: about {} MiB", *report.planned_memory >> 20));
}

void print_summary(const ConvertReport& report) {
  const RunTotals& totals = report.totals;
  if (report.part.count > 1) {
    print_status(fmt::format("Part {} of {} is done: {} of {} files", report.part.index + 1, report.part.count,
                             report.share().files.size(), report.files.size()));
  }
  for (const size_t file : report.share().files) {
    print_status(describe_output(report.files[file]) +
                 (report.files[file].waiting ? "; waiting for the other parts" : ""));
  }
  for (const Path& list : report.checksum_lists) print_status(list.string() + ": checksums");
  if (totals.bytes_resumed > 0) {
    print_status(fmt::format("Resumed: an earlier run wrote {}.", format_bytes(totals.bytes_resumed)));
  }
  if (totals.bytes_read == 0) return;
  print_status(fmt::format("Read {} and wrote {} in {} ({:.2f} GB/s, {} MiB of memory). The limit was {}.",
                           format_bytes(totals.bytes_read), format_bytes(totals.bytes_written),
                           format_duration(totals.seconds),
                           static_cast<double>(totals.bytes_read) / 1e9 / totals.seconds, report.peak_memory >> 20,
                           describe_limit(*report.stream)));
}

}  // namespace

void print_conversion(const ConvertReport& report, bool json) {
  if (report.stream) print_summary(report);
  if (json) {
    print_json(report);
  } else if (!report.stream) {
    print_dry_run(report);
  }
}

}  // namespace togguf::cli
