#include "tools/ollama/create.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/fit_options.h"
#include "cli/progress.h"
#include "cli/shared_options.h"
#include "cli/terminal.h"

namespace togguf::cli {
namespace {

constexpr const char* kCreateExamples = R"(  echo 'FROM ./Qwen3-8B' > Modelfile
  togguf create qwen3:8b --quantize q4_k_m
  ollama run qwen3:8b

An interrupted run leaves the store valid, and goes on where it stopped when given the same command again.)";

tools::OllamaName parse_model_name(const std::string& text) {
  if (auto name = tools::OllamaName::parse(text)) return *std::move(name);
  throw UsageError("'{}' is not [NAMESPACE/]MODEL[:TAG], with parts of up to 80 letters, digits and _-.", text);
}

std::vector<std::string> parse_one_type(const std::string& text) {
  std::vector<std::string> types = parse_file_types(text);
  if (types.size() != 1) throw UsageError("a model has one type");
  if (types[0] == "copy") types[0] = "auto";  // Ollama shows the name, so it must be the real one
  return types;
}

Path usual_store() {
  Path root = tools::OllamaStore::default_root();
  const Path of_service = "/usr/share/ollama/.ollama/models";
  std::error_code unreadable;
  if (std::getenv("OLLAMA_MODELS") == nullptr && root != of_service &&
      std::filesystem::exists(of_service, unreadable)) {
    print_notices({{"other-ollama-store",
                    fmt::format("writing to {}, but Ollama's system service reads {}; name that with --store if it is "
                                "the server that you use",
                                root.string(), of_service.string())}});
  }
  return root;
}

}  // namespace

int create_command(CommandLine& line) {
  tools::OllamaName name;
  Path modelfile = "Modelfile";
  std::optional<Path> root;
  tools::WeightOptions options;
  pipeline::StreamOptions stream;
  FitOptions fit;
  bool json = false;
  line.required("NAME", "", "The model's name in Ollama, such as qwen3:8b", store(name, parse_model_name));
  line.optional("-f,--file", "FILE", "Default: Modelfile", store(modelfile));
  line.optional("-q,--quantize,--type", "TYPE", "One of convert's types. Default: auto, the source's precision",
                store(options.request.types, parse_one_type));
  add_fit_options(line, fit);
  line.optional("--store", "DIR", "Default: $OLLAMA_MODELS, or ~/.ollama/models", [&root](const std::string& folder) {
    // An unset shell variable would scatter a store over the current folder.
    if (folder.empty()) throw UsageError("the value is empty");
    root = folder;
  });
  line.flag("--json", "Print the result as one JSON object", json);
  line.group("Checkpoints");
  line.flag("--no-mmproj", "Leave out the vision projector", options.no_projector);
  line.optional("--base", "DIR", "The checkpoint that an ADAPTER folder was trained on, if FROM is not it",
                store(options.request.load.base));
  line.optional("--pre-tokenizer", "NAME", "As for convert", store(options.request.load.pre_tokenizer));
  add_type_options(line, options.request);
  add_edit_options(line, options.request.edits);
  add_stream_options(line, stream);
  line.examples(kCreateExamples);
  line.parse();

  const Stopwatch stopwatch;
  options.planner = fitting_planner(fit, stream, json);
  const tools::OllamaStore target(root ? *root : usual_store());
  const tools::Creation creation(target, name, tools::read_modelfile(modelfile), options);
  print_notices(creation.notices());
  tools::Creation::Report report;
  with_resumable_progress(stream, [&](const pipeline::StreamOptions& shown) { report = creation.run(shown); });
  print_notices(report.notices);

  uint64_t size = 0;
  nlohmann::json layers = nlohmann::json::array();
  for (const tools::OllamaLayer& layer : report.manifest.layers) {
    size += layer.size;
    layers.push_back({{"kind", layer.kind}, {"path", target.path_of(layer).string()}, {"bytes", layer.size}});
  }
  const std::string& format = creation.chat_format();
  print_status(fmt::format("created {} ({}{}) in {}, in {}", name.text(), format_bytes(size),
                           format.empty() ? "" : ", chat format " + format, target.root().string(),
                           format_duration(stopwatch.seconds())));
  if (json) {
    nlohmann::json object =
        run_json(stopwatch.seconds(), report.bytes_read, report.bytes_written, report.bytes_resumed);
    object.update({{"name", name.text()},
                   {"manifest", target.manifest_path(name).string()},
                   {"layers", layers},
                   {"chat_format", format}});
    print_json(object);
  }
  return 0;
}

}  // namespace togguf::cli
