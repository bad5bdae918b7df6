#include "cli/shared_options.h"

#include <cmath>
#include <map>

#include "base/text.h"

namespace togguf::cli {
namespace {

IoMode parse_io_mode(const std::string& text) {
  using enum IoMode;
  const std::map<std::string, IoMode> modes = {{"auto", automatic}, {"mmap", mmap}, {"direct", direct}, {"sync", sync}};
  if (!modes.contains(text)) throw UsageError("'{}' is not auto, mmap, direct or sync", text);
  return modes.at(text);
}

// A URL has colons too, so only a number after the last one is a scale, and a folder of the whole name comes first.
LoraMerge parse_lora(const std::string& text) {
  const size_t colon = text.rfind(':');
  std::error_code ignored;
  if (text.empty()) throw UsageError("an adapter's folder is missing");
  if (colon == std::string::npos || std::filesystem::exists(text, ignored)) return {text};
  const std::string adapter = text.substr(0, colon);
  const std::optional<double> scale = parse_number<double>(std::string_view(text).substr(colon + 1));
  if (scale && std::isfinite(*scale) && !adapter.empty()) return {adapter, *scale};
  if (!scale && !std::filesystem::exists(adapter, ignored)) return {text};
  throw UsageError("'{}' is not ADAPTER:SCALE, with a scale such as 0.5", text);
}

}  // namespace

void add_lora_option(CommandLine& line, CheckpointOptions& options, const std::string& help) {
  line.repeated("--lora", "ADAPTER[:SCALE]", help,
                [&options](const std::string& text) { options.loras.push_back(parse_lora(text)); });
}

CommandLine::Setter append_rule(QuantizeOptions& options) {
  return [&options](const std::string& rule) { options.tensor_types.push_back({.rule = rule}); };
}

CommandLine::Setter append_rule_file(QuantizeOptions& options) {
  return [&options](const std::string& path) { options.tensor_types.push_back({.file = path}); };
}

void add_reading_options(CommandLine& line, CheckpointOptions& options) {
  line.optional("--pre-tokenizer", "NAME", "llama.cpp's name for rules that togguf does not recognize",
                store(options.pre_tokenizer));
  line.flag("--prediction-layers", "Keep next-token-prediction layers even if older llama.cpp then refuses the file",
            options.prediction_layers);
}

void add_on_file_options(CommandLine& line, DeliveryOptions& options) {
  line.optional("--on-file", "PROGRAM", "Run PROGRAM FILE, with no shell, for each finished file",
                store(options.program));
  line.repeated("--on-file-arg", "WORD", "An argument before FILE; with {} in one, FILE goes there",
                append(options.program_arguments));
}

void add_fit_options(CommandLine& line, QuantizeOptions& options) {
  line.optional("--fit", "SIZE", "In place of --type: choose each tensor's type to fill SIZE, such as 180G",
                store(options.fit, parse_file_size));
  line.optional("--save-recipe", "FILE", "Save what --fit chose, for --tensor-type-file", store(options.save_recipe));
}

void add_type_options(CommandLine& line, QuantizeOptions& options) {
  line.group("Types of single tensors");
  line.repeated("--imatrix", "FILE", "Statistics from calibrate, or llama-imatrix's file; several add up",
                [&options](const std::string& path) {
                  (options.imatrix ? options.more_imatrices.emplace_back() : options.imatrix.emplace()) = path;
                });
  line.flag("--no-feedback", "Use only the importance in calibrate's statistics: faster, and less exact",
            options.no_feedback);
  line.repeated("--include-weights", "TEXT", "Use the imatrix only for tensors whose name contains TEXT",
                append(options.include_weights));
  line.repeated("--exclude-weights", "TEXT", "Do not use the imatrix for tensors whose name contains TEXT",
                append(options.exclude_weights));
  // CLI11 calls the setters in the order in which they are declared, so single rules come before the files'.
  line.repeated("--tensor-type", "REGEX=TYPE", "The type of the tensors that match; the first match holds",
                append_rule(options));
  line.repeated("--tensor-type-file", "FILE", "More of those, separated by white space", append_rule_file(options));
  line.optional("--output-tensor-type", "TYPE", "The type of output.weight", store(options.output_tensor_type));
  line.optional("--token-embedding-type", "TYPE", "The type of token_embd.weight", store(options.token_embedding_type));
  line.flag("--leave-output-tensor", "Do not quantize output.weight", options.leave_output_tensor);
  line.flag("--pure", "Give every tensor the base type, without the mix", options.pure);
  line.flag("--allow-requantize", "Quantize a GGUF's quantized tensors again, at a loss", options.allow_requantize);
  line.optional("--prune-layers", "N,N...", "Leave these layers out", store(options.prune_layers, parse_layer_list));
}

void add_edit_options(CommandLine& line, MetadataEdits& edits) {
  line.group("Metadata");
  line.repeated("--set,--override-kv", "KEY=[TYPE:]VALUE", "Set a key", append(edits.set));
  line.repeated("--unset", "KEY", "Remove a key", append(edits.unset));
  line.optional("--chat-template", "FILE", "Use this Jinja chat template", store(edits.chat_template));
}

void add_resource_options(CommandLine& line, Resources& resources) {
  line.group("Resources");
  line.optional("--threads", "N", "Default: every core that the CPU quota allows",
                store(resources.threads, parse_count));
  line.optional("--memory", "SIZE", "Peak memory. Default: 512M up to 16 threads",
                store(resources.memory, parse_memory_size));
  line.optional("--io", "MODE", "auto, mmap, direct, or sync for no io_uring", store(resources.io, parse_io_mode));
}

}  // namespace togguf::cli
