#include "cli/shared_options.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "cli/progress.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "pipeline/plan/prune.h"
#include "quant/recipe/overrides.h"

namespace togguf::cli {
namespace {

pipeline::IoMode parse_io_mode(const std::string& text) {
  using enum pipeline::IoMode;
  const std::map<std::string, pipeline::IoMode> modes = {
      {"auto", automatic}, {"mmap", mmap}, {"direct", direct}, {"sync", sync}};
  if (!modes.contains(text)) throw UsageError("'{}' is not auto, mmap, direct or sync", text);
  return modes.at(text);
}

unsigned parse_threads(std::string_view text) {
  constexpr unsigned kMostThreads = 1024;
  const unsigned threads = parse_count(text);
  if (threads > kMostThreads) throw UsageError("{} is above the limit of {}", threads, kMostThreads);
  return threads;
}

}  // namespace

std::vector<std::string> parse_file_types(std::string_view text) {
  const std::vector<std::string> known = quant::file_type_names();
  std::vector<std::string> types = split(lower_case(replace_all(text, " ", "")), ',');
  for (const std::string& type : types) {
    if (std::ranges::count(known, type) == 0)
      throw UsageError("there is no type '{}'; there are {}", type, join(known));
  }
  return types;
}

void add_type_options(CommandLine& line, pipeline::Request& request) {
  quant::RecipeOptions& recipe = request.recipe;
  // CLI11 calls the setters in the order in which they are declared, so --imatrix comes before its filters.
  const auto filter = [&request](std::vector<std::string> quant::ImatrixOptions::* names) {
    return [&request, names](const std::string& name) {
      if (!request.imatrix) throw UsageError("needs --imatrix");
      ((*request.imatrix).*names).push_back(name);
    };
  };
  line.group("Types of single tensors");
  line.optional("--imatrix", "FILE", "An importance matrix from llama-imatrix, in either format",
                [&request](const std::string& path) { request.imatrix = {.path = path}; });
  line.repeated("--include-weights", "TEXT", "Use the imatrix only for tensors whose name contains TEXT",
                filter(&quant::ImatrixOptions::include_weights));
  line.repeated("--exclude-weights", "TEXT", "Do not use the imatrix for tensors whose name contains TEXT",
                filter(&quant::ImatrixOptions::exclude_weights));
  line.repeated("--tensor-type", "REGEX=TYPE", "The type of the tensors that match; the first match holds",
                [&recipe](const std::string& text) { recipe.tensor_types.push_back(quant::parse_override(text)); });
  line.repeated("--tensor-type-file", "FILE", "More of those, separated by white space",
                [&recipe](const std::string& path) {
                  std::vector<quant::TypeOverride> overrides = quant::read_overrides(path);
                  if (overrides.empty())
                    print_notices({{"empty-recipe", path + " is empty, so it changes no tensor's type"}});
                  std::ranges::move(overrides, std::back_inserter(recipe.tensor_types));
                });
  line.optional("--output-tensor-type", "TYPE", "The type of output.weight",
                store(recipe.output_tensor_type, quant::parse_tensor_type));
  line.optional("--token-embedding-type", "TYPE", "The type of token_embd.weight",
                store(recipe.token_embedding_type, quant::parse_tensor_type));
  line.flag("--leave-output-tensor", "Do not quantize output.weight", recipe.leave_output_tensor);
  line.flag("--pure", "Give every tensor the base type, without the mix", recipe.pure);
  line.flag("--allow-requantize", "Quantize a GGUF's quantized tensors again, at a loss", recipe.allow_requantize);
  line.optional("--prune-layers", "N,N...", "Leave these layers out",
                store(request.pruned_layers, pipeline::parse_layer_list));
}

void add_edit_options(CommandLine& line, io::MetadataEdits& edits) {
  line.group("Metadata");
  line.repeated("--set,--override-kv", "KEY=[TYPE:]VALUE", "Set a key", append(edits.set));
  line.repeated("--unset", "KEY", "Remove a key", append(edits.unset));
  line.optional("--chat-template", "FILE", "Use this Jinja chat template", store(edits.chat_template));
}

void add_stream_options(CommandLine& line, pipeline::StreamOptions& options) {
  line.group("Resources");
  line.optional("--threads", "N", "Default: every core that the CPU quota allows",
                store(options.threads, parse_threads));
  line.optional("--memory", "SIZE", "Peak memory. Default: 512M up to 16 threads",
                store(options.memory, parse_memory_size));
  line.optional("--io", "MODE", "auto, mmap, direct, or sync for no io_uring", store(options.io, parse_io_mode));
}

void with_progress(pipeline::StreamOptions options, const std::function<void(const pipeline::StreamOptions&)>& work) {
  ProgressDisplay display;
  options.stop = &stop_on_signals();
  options.on_progress = [&display](uint64_t done, uint64_t total) { display.update(done, total); };
  work(options);
}

void with_resumable_progress(const pipeline::StreamOptions& options,
                             const std::function<void(const pipeline::StreamOptions&)>& work) {
  try {
    with_progress(options, work);
  } catch (const Interrupted&) {
    throw Error("interrupted; the same command again goes on from here");
  }
}

}  // namespace togguf::cli
