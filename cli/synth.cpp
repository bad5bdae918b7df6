#include "cli/synth.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/signals.h"
#include "cli/terminal.h"

namespace togguf::cli {

void add_checkpoint_options(CommandLine& line, SynthOptions& options) {
  std::string shapes = "The model to imitate. Default: small";
  for (const SynthShape& shape : list_synth_shapes()) {
    shapes += fmt::format("\n  {:<16} {}", shape.name, shape.description);
  }
  line.group("The checkpoint");
  line.optional("--shape", "NAME", shapes, store(options.shape));
  line.optional("--layers", "N", "Default: the model's own", store(options.layers, parse_count));
  line.optional("--size", "SIZE", "As many layers as come nearest to this, such as 4G",
                store(options.size, parse_file_size));
  line.optional("--experts", "N", "Default: the model's own", store(options.experts, parse_count));
  line.optional("--vocabulary", "N", "Default: the model's own", store(options.vocabulary, parse_count));
  line.flag("--bf16", "Store BF16 where the release has FP8, INT4 or MXFP4", options.bf16);
  std::string formats = "How the experts are stored. Default: as in the release";
  for (const SynthShape& format : list_synth_formats())
    formats += fmt::format("\n  {:<16} {}", format.name, format.description);
  line.optional("--format", "NAME", formats, store(options.format));
}

std::string describe_checkpoint(const SynthReport& checkpoint) {
  const auto weights = static_cast<double>(checkpoint.weights);
  return fmt::format("{} of {} experts, {:.1f} {} weights, {} in {}", counted(checkpoint.layers, "layer"),
                     checkpoint.experts, weights / (weights < 1e9 ? 1e6 : 1e9), weights < 1e9 ? "million" : "billion",
                     format_bytes(checkpoint.bytes), counted(checkpoint.shards, "shard"));
}

int synth_command(CommandLine& line) {
  Path folder;
  SynthOptions options;
  bool json = false;
  line.required("DIR", "", "A new or empty folder", store(folder));
  line.flag("--json", "Print one JSON object", json);
  add_checkpoint_options(line, options);
  line.optional("--shard-size", "SIZE", "Default: about the release's", store(options.shard_size, parse_file_size));
  line.optional("--seed", "N", "Default: 1", [&options](const std::string& text) {
    const std::optional<uint64_t> seed = parse_whole_number(text);
    if (!seed) throw UsageError("'{}' is not a whole number", text);
    options.seed = *seed;
  });
  line.flag("--sparse", "Leave the weights as holes, which take no space and read as zeros", options.sparse);
  line.examples(
      "  togguf synth small-moe --size 2G\n"
      "  togguf synth cut --shape kimi-k2 --layers 2 --experts 32\n"
      "  togguf synth whole --shape deepseek-v3 --sparse");
  line.parse();

  stop_on_signals();
  const SynthReport report = synthesize_checkpoint(folder, options, Console().observer);
  if (json) {
    print_json(report);
  } else {
    print_line(fmt::format("Wrote {} in {}: {}{}", folder.string(), format_duration(report.totals.seconds),
                           describe_checkpoint(report), options.sparse ? ", sparse" : ""));
  }
  return 0;
}

}  // namespace togguf::cli
