#include "base/text.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/parsers.h"
#include "cli/shared_options.h"
#include "cli/terminal.h"
#include "togguf/ollama.h"

namespace togguf::cli {
namespace {

constexpr const char* kCreateExamples = R"(  togguf create qwen3:8b --from ./Qwen3-8B --quantize q4_k_m
  togguf create tuned --from Qwen/Qwen3-8B --lora ./adapter --quantize q4_k_m
  togguf create pirate -f Modelfile --ollama-version 0.24
  ollama run qwen3:8b

An interrupted run leaves the store valid, and goes on where it stopped when given the same command again.)";

CreateReport create_or_point_to_from(const CreateOptions& options, const Observer& observer) {
  try {
    return create_ollama_model(options, observer);
  } catch (const Failure& failure) {
    if (!std::string_view(failure.what()).starts_with("Modelfile: cannot open")) throw;
    throw Error("{}; name one with --file, or a model with --from", failure.what());
  }
}

}  // namespace

CreateOptions parse_create(CommandLine& line, bool& json) {
  CreateOptions options;
  line.required("NAME", "", "The model's name in Ollama, such as qwen3:8b", store(options.name));
  std::optional<Path> modelfile;
  line.optional("--from", "SRC", "In place of a Modelfile: a checkpoint, an adapter, a GGUF or a stored model",
                store(options.from));
  line.optional("-f,--file", "FILE", "Default: Modelfile", store(modelfile));
  line.optional("-q,--quantize,--type", "TYPE", "One of convert's types. Default: auto, the source's precision",
                store(options.type));
  add_fit_options(line, options.quantize);
  line.optional("--store", "DIR", "Default: $OLLAMA_MODELS, or ~/.ollama/models", store(options.store));
  line.optional("--ollama-version", "VERSION", "Such as 0.24. Default: the one that ollama reports, else the newest",
                store(options.ollama_version));
  line.flag("--json", "Print the result as one JSON object", json);
  line.group("Checkpoints");
  add_lora_option(line, options.checkpoint, "Merge this LoRA adapter into the checkpoint");
  line.flag("--no-mmproj", "Leave out the vision projector", options.no_mmproj);
  line.optional("--base", "DIR", "The checkpoint that an adapter in FROM or ADAPTER was trained on",
                store(options.checkpoint.base));
  line.optional("--pre-tokenizer", "NAME", "As for convert", store(options.checkpoint.pre_tokenizer));
  add_type_options(line, options.quantize);
  add_edit_options(line, options.edits);
  add_resource_options(line, options.resources);
  line.examples(kCreateExamples);
  line.parse();
  if (modelfile && options.from) throw UsageError("--from stands in for a Modelfile, so it cannot go with --file");
  if (modelfile) options.modelfile = *modelfile;
  return options;
}

int create_command(CommandLine& line) {
  bool json = false;
  const CreateOptions options = parse_create(line, json);
  const CreateReport report = create_or_point_to_from(options, Console(json).observer);
  uint64_t size = 0;
  for (const CreatedLayer& layer : report.layers) size += layer.bytes;
  print_status(fmt::format("created {} ({}{}) for Ollama {} in {}, in {}", report.name, format_bytes(size),
                           report.chat_format.empty() ? "" : ", chat format " + report.chat_format,
                           report.ollama_version == "newest" ? "0.30 or later" : report.ollama_version,
                           report.store.string(), format_duration(report.totals.seconds)));
  if (json) print_json(report);
  return 0;
}

}  // namespace togguf::cli
