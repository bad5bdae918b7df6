#include "cli/conversion_report.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/terminal.h"
#include "io/os/machine.h"

namespace togguf::cli {
namespace {

using pipeline::Placement;
using pipeline::PlannedFile;
using pipeline::PlannedTensor;

uint64_t placed_bytes(const PlannedTensor& tensor, const Placement& placement) {
  return byte_size(placement.type, element_count(tensor.view.shape()));
}

std::string describe_output(const pipeline::Plan& plan, const PlannedFile& file) {
  uint64_t weights = 0;
  for (size_t i = file.first_tensor; i < file.end_tensor; ++i) weights += element_count(plan.tensors[i].view.shape());
  const size_t tensors = file.end_tensor - file.first_tensor;
  const auto bits = static_cast<double>(8 * (file.size - file.header.size()));
  return fmt::format("{}: {}, {}, {}{}", file.path.string(), file.type_name, format_bytes(file.size),
                     counted(tensors, "tensor"),
                     weights == 0 ? "" : fmt::format(", {:.2f} bits a weight", bits / static_cast<double>(weights)));
}

std::string describe_limit(const pipeline::StreamReport& stream) {
  switch (stream.limit) {
    case pipeline::Stage::read:
      return fmt::format("reading the source ({}{})", stream.reader, stream.used_ring ? "" : ", without io_uring");
    case pipeline::Stage::compute:
      return "compute, on " + counted(stream.threads, "thread");
    case pipeline::Stage::write:
      return "writing the output";
  }
  return "";
}

nlohmann::json tensors_json(const pipeline::Plan& plan, size_t file) {
  nlohmann::json tensors = nlohmann::json::array();
  for (size_t i = plan.files[file].first_tensor; i < plan.files[file].end_tensor; ++i) {
    const PlannedTensor& tensor = plan.tensors[i];
    const Placement& placement = *std::ranges::find(tensor.placements, file, &Placement::file);
    tensors.push_back({{"name", tensor.name},
                       {"shape", tensor.view.shape()},
                       {"type", name_of(placement.type)},
                       {"bytes", placed_bytes(tensor, placement)}});
  }
  return tensors;
}

nlohmann::json parts_json(const ConversionOutcome& outcome) {
  nlohmann::json parts = nlohmann::json::array();
  for (const pipeline::Share& share : outcome.shares) {
    std::vector<std::string> paths;
    paths.reserve(share.files.size());
    for (const size_t file : share.files) paths.push_back(outcome.plan.files[file].path);
    parts.push_back({{"part", parts.size() + 1},
                     {"outputs", paths},
                     {"bytes_read", share.bytes_read},
                     {"bytes_written", share.bytes_written}});
  }
  return parts;
}

}  // namespace

void print_dry_run(const ConversionOutcome& outcome) {
  const pipeline::Plan& plan = outcome.plan;
  for (const PlannedTensor& tensor : plan.tensors) {
    std::string line = fmt::format("{:<40} {:<22}", tensor.name, to_string(tensor.view.shape()));
    for (const Placement& placement : tensor.placements) {
      line += fmt::format("  {:<7} {:>7}", name_of(placement.type), format_bytes(placed_bytes(tensor, placement)));
    }
    print_line(line);
  }
  print_line("");
  for (size_t part = 0; part < outcome.shares.size(); ++part) {
    const pipeline::Share& share = outcome.shares[part];
    print_line(
        fmt::format("{} would read {} and write {}",
                    outcome.shares.size() == 1 ? "The run" : fmt::format("Part {}/{}", part + 1, outcome.shares.size()),
                    format_bytes(share.bytes_read), format_bytes(share.bytes_written)));
    for (const size_t file : share.files) print_line("  " + describe_output(plan, plan.files[file]));
  }
  print_line(fmt::format("Memory: about {} MiB", *outcome.planned_memory >> 20));
}

void print_summary(const ConversionOutcome& outcome) {
  const pipeline::RunReport& run = *outcome.run;
  if (outcome.part.count > 1) {
    print_status(fmt::format("Part {} of {} is done: {} of {} files", outcome.part.index + 1, outcome.part.count,
                             outcome.share().files.size(), outcome.plan.files.size()));
  }
  for (const size_t file : outcome.share().files) print_status(describe_output(outcome.plan, outcome.plan.files[file]));
  for (const Path& list : outcome.checksum_lists) print_status(list.string() + ": checksums");
  if (run.bytes_resumed > 0)
    print_status(fmt::format("Resumed: an earlier run wrote {}.", format_bytes(run.bytes_resumed)));
  if (run.stream.bytes_read == 0) return;
  print_status(fmt::format("Read {} and wrote {} in {} ({:.2f} GB/s, {} MiB of memory). The limit was {}.",
                           format_bytes(run.stream.bytes_read), format_bytes(run.bytes_written),
                           format_duration(outcome.seconds),
                           static_cast<double>(run.stream.bytes_read) / 1e9 / outcome.seconds,
                           io::peak_resident_bytes() >> 20, describe_limit(run.stream)));
}

void print_outcome_json(const ConversionOutcome& outcome) {
  const pipeline::RunReport run = outcome.run.value_or(pipeline::RunReport());
  Notices notices = outcome.plan.notices;
  notices.insert(notices.end(), run.notices.begin(), run.notices.end());
  nlohmann::json report = run_json(outcome.seconds, run.stream.bytes_read, run.bytes_written, run.bytes_resumed);
  report.update({{"peak_memory", io::peak_resident_bytes()},
                 {"dry_run", !outcome.run},
                 {"part", outcome.part.index + 1},
                 {"parts", parts_json(outcome)},
                 {"outputs", nlohmann::json::array()},
                 {"notices", nlohmann::json::array()}});
  for (const Notice& notice : notices) report["notices"].push_back(notice.text);
  for (const size_t index : outcome.share().files) {
    const PlannedFile& file = outcome.plan.files[index];
    nlohmann::json output = {{"path", file.path.string()}, {"type", file.type_name}, {"bytes", file.size}};
    if (!outcome.run) output["tensors"] = tensors_json(outcome.plan, index);
    report["outputs"].push_back(std::move(output));
  }
  if (outcome.planned_memory) report["planned_memory"] = *outcome.planned_memory;
  if (outcome.run) {
    report.update({{"threads", run.stream.threads},
                   {"reader", run.stream.reader},
                   {"io_uring", run.stream.used_ring},
                   {"limit", name_of(run.stream.limit)}});
  }
  print_json(report);
}

}  // namespace togguf::cli
