#include <algorithm>
#include <functional>
#include <map>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/conversion_report.h"
#include "cli/events.h"
#include "cli/shared_options.h"
#include "cli/terminal.h"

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
  --max-buffer-size MiB         Has no effect: tensors are always quantized a few MiB at a time

)";

// The types are listed as llama-quantize lists them: "  15  or  Q4_K_M".
void print_llama_quantize_help() {
  std::string help = std::string(kLlamaQuantizeHelp) + "Types:\n";
  for (const FileType& type : file_types()) {
    help += fmt::format("{:>10}{}\n", type.number ? fmt::format("{}  or  ", *type.number) : "", upper_case(type.name));
  }
  print_verbatim(help);
}

// In upper case. A type may be given by its number, which llama-quantize takes for the alias where there is one.
std::optional<std::string> type_named_by(std::string_view word) {
  const auto number = parse_number<uint32_t>(word);
  for (const FileType& type : file_types()) {
    if (number ? type.number == number : type.name == lower_case(word))
      return upper_case(number ? type.shortest_name : type.name);
  }
  return std::nullopt;
}

// Returns the other words.
std::vector<std::string> take_llama_quantize_options(const std::vector<std::string>& words, ConvertOptions& options) {
  QuantizeOptions& quantize = options.quantize;
  const std::map<std::string_view, bool*> flags = {
      {"--leave-output-tensor", &quantize.leave_output_tensor},
      {"--pure", &quantize.pure},
      {"--allow-requantize", &quantize.allow_requantize},
      {"--keep-split", &options.keep_split},
      {"--dry-run", &options.dry_run},
  };
  const std::map<std::string_view, CommandLine::Setter> setters = {
      {"--imatrix", store(quantize.imatrix)},
      {"--include-weights", append(quantize.include_weights)},
      {"--exclude-weights", append(quantize.exclude_weights)},
      {"--tensor-type", append_rule(quantize)},
      {"--tensor-type-file", append_rule_file(quantize)},
      {"--output-tensor-type", store(quantize.output_tensor_type)},
      {"--token-embedding-type", store(quantize.token_embedding_type)},
      {"--prune-layers",
       [&](const std::string& text) {
         std::ranges::copy(parse_layer_list(text), std::back_inserter(quantize.prune_layers));
       }},
      {"--progress", set_progress},
      {"--override-kv", append(options.edits.set)},
      {"--max-buffer-size",
       [](const std::string& text) {
         if (parse_whole_number(text).value_or(0) == 0)
           throw UsageError("--max-buffer-size: '{}' is not a number of MiB", text);
       }},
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
  if (quantize.imatrix == Path()) quantize.imatrix.reset();
  // As in llama-quantize, filters without a matrix do nothing.
  if (!quantize.imatrix) quantize.include_weights = quantize.exclude_weights = {};
  return others;
}

void take_llama_quantize_arguments(std::vector<std::string> words, ConvertOptions& options) {
  if (words.size() < 2) throw UsageError("expected INPUT [OUTPUT] TYPE [THREADS]");
  if (const auto type = type_named_by(words[1])) {
    words.insert(words.begin() + 1, Path(words[0]).replace_filename("ggml-model-" + *type + ".gguf"));
  }
  const auto type = words.size() > 2 ? type_named_by(words[2]) : std::nullopt;
  if (!type) {
    std::vector<std::string> names;
    std::ranges::transform(file_types(), std::back_inserter(names), &FileType::name);
    throw UsageError("there is no type '{}'; there are {}", words[std::min<size_t>(2, words.size() - 1)],
                     upper_case(join(names)));
  }
  if (words.size() > 4) throw UsageError("unexpected argument '{}'", words[4]);
  const auto threads = words.size() > 3 ? parse_number<int32_t>(words[3]) : 0;
  if (!threads) throw UsageError("'{}' is not a number of threads", words[3]);

  constexpr int32_t kMostUsefulThreads = 1024;
  options.source = words[0];
  options.output = words[1];
  options.types = {*type};
  options.resources.threads = static_cast<unsigned>(std::clamp(*threads, 0, kMostUsefulThreads));
}

}  // namespace

int llama_quantize_command(CommandLine& line) {
  ConvertOptions options;
  take_llama_quantize_arguments(take_llama_quantize_options(line.words(), options), options);
  report_files(options.delivery);
  const ConvertReport report = convert_model(options, Console().observer);
  print_conversion(report, /*json=*/false);
  return 0;
}

}  // namespace togguf::cli
