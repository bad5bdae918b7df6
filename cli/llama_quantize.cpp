#include <algorithm>
#include <functional>
#include <map>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/convert.h"
#include "cli/terminal.h"
#include "io/gguf/gguf.h"
#include "pipeline/plan/prune.h"
#include "quant/recipe/mixes.h"
#include "quant/recipe/overrides.h"
#include "quant/recipe/tensor_roles.h"

namespace togguf::cli {
namespace {

constexpr std::string_view kLlamaQuantizeHelp = R"(togguf, with the command line of llama.cpp's llama-quantize.

Usage: llama-quantize [OPTIONS] INPUT [OUTPUT] TYPE [THREADS]

INPUT is a GGUF, whole or split, or a checkpoint folder. The default OUTPUT is ggml-model-TYPE.gguf beside it.

Options:
  --imatrix FILE                An importance matrix from llama-imatrix, in either format
  --include-weights TEXT        Use the imatrix only for tensors whose name contains TEXT
  --exclude-weights TEXT        Do not use the imatrix for tensors whose name contains TEXT
  --tensor-type REGEX=TYPE      The type of the tensors that match; the first match holds
  --tensor-type-file FILE       More of those, separated by white space
  --output-tensor-type TYPE     The type of output.weight
  --token-embedding-type TYPE   The type of token_embd.weight
  --leave-output-tensor         Do not quantize output.weight
  --pure                        Give every tensor the base type, without the mix
  --allow-requantize            Quantize quantized tensors again, at a loss
  --prune-layers N,N...         Leave these layers out
  --keep-split                  Write the same splits as the input has
  --override-kv KEY=TYPE:VALUE  Set a key; TYPE is int, float, bool or str
  --dry-run                     Show each tensor's type and the sizes, and write nothing

)";

// The types are listed as llama-quantize lists them: "  15  or  Q4_K_M".
void print_llama_quantize_help() {
  std::string help = std::string(kLlamaQuantizeHelp) + "Types:\n";
  std::map<std::string, uint32_t, std::less<>> numbers;
  for (const quant::Mix& mix : quant::mixes()) numbers.emplace(mix.name, mix.file_type);
  for (const std::string& name : quant::file_type_names()) {
    const auto number = numbers.find(upper_case(name));
    help += fmt::format("{:>10}{}\n", number == numbers.end() ? "" : fmt::format("{}  or  ", number->second),
                        upper_case(name));
  }
  print_verbatim(help);
}

// In upper case. A type may be given by its number, which llama-quantize takes for the alias where there is one.
std::optional<std::string> type_named_by(std::string_view word) {
  const auto number = parse_number<int32_t>(word);
  const std::string name =
      lower_case(number ? quant::shortest_name(quant::file_type_name(*number).value_or("")) : word);
  return std::ranges::count(quant::file_type_names(), name) > 0 ? std::optional(upper_case(name)) : std::nullopt;
}

// Returns the other words.
std::vector<std::string> take_llama_quantize_options(const std::vector<std::string>& words, ConvertOptions& options,
                                                     bool& keep_split) {
  pipeline::Request& request = options.request;
  quant::RecipeOptions& recipe = request.recipe;
  quant::ImatrixOptions imatrix;
  const std::map<std::string_view, bool*> flags = {
      {"--leave-output-tensor", &recipe.leave_output_tensor},
      {"--pure", &recipe.pure},
      {"--allow-requantize", &recipe.allow_requantize},
      {"--keep-split", &keep_split},
      {"--dry-run", &options.dry_run},
  };
  const std::map<std::string_view, CommandLine::Setter> setters = {
      {"--imatrix", store(imatrix.path)},
      {"--include-weights", append(imatrix.include_weights)},
      {"--exclude-weights", append(imatrix.exclude_weights)},
      {"--tensor-type", [&](const std::string& text) { recipe.tensor_types.push_back(quant::parse_override(text)); }},
      {"--tensor-type-file",
       [&](const std::string& path) {
         std::ranges::move(quant::read_overrides(path), std::back_inserter(recipe.tensor_types));
       }},
      {"--output-tensor-type", store(recipe.output_tensor_type, quant::parse_tensor_type)},
      {"--token-embedding-type", store(recipe.token_embedding_type, quant::parse_tensor_type)},
      {"--prune-layers",
       [&](const std::string& text) {
         std::vector<uint32_t> layers;
         std::ranges::set_union(request.pruned_layers, pipeline::parse_layer_list(text), std::back_inserter(layers));
         request.pruned_layers = std::move(layers);
       }},
      {"--override-kv", append(request.edits.set)},
  };

  std::vector<std::string> others;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--help" || *word == "-h") {
      print_llama_quantize_help();
      throw HelpShown();
    }
    if (const auto flag = flags.find(*word); flag != flags.end()) {
      *flag->second = true;
    } else if (const auto setter = setters.find(*word); setter != setters.end()) {
      if (++word == words.end()) throw UsageError("{} needs a value", setter->first);
      setter->second(*word);
    } else if (word->starts_with("--")) {
      throw UsageError("there is no option {}", *word);
    } else {
      others.push_back(*word);
    }
  }
  if (!imatrix.path.empty()) request.imatrix = imatrix;
  return others;
}

void take_llama_quantize_arguments(std::vector<std::string> words, ConvertOptions& options) {
  if (words.size() < 2) throw UsageError("expected INPUT [OUTPUT] TYPE [THREADS]");
  if (const auto type = type_named_by(words[1])) {
    words.insert(words.begin() + 1, Path(words[0]).replace_filename("ggml-model-" + *type + ".gguf"));
  }
  const auto type = words.size() > 2 ? type_named_by(words[2]) : std::nullopt;
  if (!type) {
    throw UsageError("there is no type '{}'; there are {}", words[std::min<size_t>(2, words.size() - 1)],
                     upper_case(join(quant::file_type_names())));
  }
  if (words.size() > 4) throw UsageError("unexpected argument '{}'", words[4]);
  const auto threads = words.size() > 3 ? parse_number<int32_t>(words[3]) : 0;
  if (!threads) throw UsageError("'{}' is not a number of threads", words[3]);

  constexpr int32_t kMostUsefulThreads = 1024;
  options.request.source = words[0];
  options.request.output = words[1];
  options.request.types = {*type};
  options.stream.threads = static_cast<unsigned>(std::clamp(*threads, 0, kMostUsefulThreads));
}

// Each tensor goes to the split of the same number as the one that it came from.
pipeline::Plan plan_same_splits(pipeline::Request request, pipeline::Source source) {
  if (!source.is_gguf) throw UsageError("--keep-split needs a GGUF as the input");
  const std::vector<io::GgufFile> files = io::read_gguf_splits(source.path);
  std::map<std::string_view, size_t> file_of_tensor;
  for (size_t index = 0; index < files.size(); ++index) {
    uint64_t& count = request.splits.tensor_counts.emplace_back(0);
    for (const io::GgufTensor& tensor : files[index].tensors) {
      file_of_tensor[tensor.name] = index;
      if (quant::name_after_pruning(tensor.name, request.pruned_layers)) ++count;
    }
  }
  std::ranges::stable_sort(source.model.tensors, {},
                           [&](const families::ModelTensor& tensor) { return file_of_tensor.at(tensor.name); });

  if (request.output.extension() != ".gguf") request.output += ".gguf";
  // llama-quantize numbers even a single file.
  if (files.size() == 1) request.output = io::split_path(request.output, 0, 1);
  return pipeline::make_plan(request, std::move(source));
}

}  // namespace

int llama_quantize_command(CommandLine& line) {
  ConvertOptions options;
  bool keep_split = false;
  take_llama_quantize_arguments(take_llama_quantize_options(line.words(), options, keep_split), options);
  if (keep_split) options.planner = plan_same_splits;
  run_conversion(std::move(options));
  return 0;
}

}  // namespace togguf::cli
