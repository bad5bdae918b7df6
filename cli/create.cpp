#include "base/text.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/parsers.h"
#include "cli/shared_options.h"
#include "cli/terminal.h"
#include "togguf/ollama.h"

namespace togguf::cli {
namespace {

constexpr const char* kCreateExamples = R"(  echo 'FROM ./Qwen3-8B' > Modelfile
  togguf create qwen3:8b --quantize q4_k_m
  ollama run qwen3:8b

An interrupted run leaves the store valid, and goes on where it stopped when given the same command again.)";

}  // namespace

CreateOptions parse_create(CommandLine& line, bool& json) {
  CreateOptions options;
  line.required("NAME", "", "The model's name in Ollama, such as qwen3:8b", store(options.name));
  line.optional("-f,--file", "FILE", "Default: Modelfile", store(options.modelfile));
  line.optional("-q,--quantize,--type", "TYPE", "One of convert's types. Default: auto, the source's precision",
                store(options.type));
  add_fit_options(line, options.quantize);
  line.optional("--store", "DIR", "Default: $OLLAMA_MODELS, or ~/.ollama/models", store(options.store));
  line.flag("--json", "Print the result as one JSON object", json);
  line.group("Checkpoints");
  line.flag("--no-mmproj", "Leave out the vision projector", options.no_mmproj);
  line.optional("--base", "DIR", "The checkpoint that an ADAPTER folder was trained on, if FROM is not it",
                store(options.checkpoint.base));
  line.optional("--pre-tokenizer", "NAME", "As for convert", store(options.checkpoint.pre_tokenizer));
  add_type_options(line, options.quantize);
  add_edit_options(line, options.edits);
  add_resource_options(line, options.resources);
  line.examples(kCreateExamples);
  line.parse();
  return options;
}

int create_command(CommandLine& line) {
  bool json = false;
  const CreateOptions options = parse_create(line, json);
  const CreateReport report = create_ollama_model(options, Console(json).observer);
  uint64_t size = 0;
  for (const CreatedLayer& layer : report.layers) size += layer.bytes;
  print_status(fmt::format("created {} ({}{}) in {}, in {}", report.name, format_bytes(size),
                           report.chat_format.empty() ? "" : ", chat format " + report.chat_format,
                           report.store.string(), format_duration(report.totals.seconds)));
  if (json) print_json(report);
  return 0;
}

}  // namespace togguf::cli
