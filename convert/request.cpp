#include "convert/request.h"

#include <algorithm>

#include "base/text.h"
#include "convert/ladder.h"
#include "convert/part.h"
#include "quant/recipe/mixes.h"
#include "quant/recipe/overrides.h"

namespace togguf::convert {
namespace {

std::optional<TensorType> tensor_type_of(const std::optional<std::string>& name) {
  return name ? std::optional(quant::parse_tensor_type(*name)) : std::nullopt;
}

}  // namespace

std::vector<quant::TypeOverride> overrides_of(const std::vector<TensorTypeRule>& rules, Notices& notices) {
  std::vector<quant::TypeOverride> overrides;
  for (const TensorTypeRule& rule : rules) {
    if (!rule.file) {
      overrides.push_back(quant::parse_override(rule.rule));
      continue;
    }
    const std::vector<quant::TypeOverride> read = quant::read_overrides(*rule.file);
    if (read.empty())
      notices.push_back({"empty-recipe", rule.file->string() + " is empty, so it changes no tensor's type"});
    overrides.insert(overrides.end(), read.begin(), read.end());
  }
  return overrides;
}

std::vector<FileType> file_types() {
  std::vector<FileType> types;
  for (const std::string& name : quant::file_type_names()) {
    const std::string upper = upper_case(name);
    const auto mix = std::ranges::find(quant::mixes(), upper, &quant::Mix::name);
    types.push_back({name, mix == quant::mixes().end() ? std::nullopt : std::optional(mix->file_type),
                     lower_case(quant::shortest_name(upper))});
  }
  return types;
}

std::vector<std::string> checked_file_types(const std::vector<std::string>& names) {
  const std::vector<std::string> known = quant::file_type_names();
  std::vector<std::string> types;
  for (const std::string& name : names) {
    if (std::ranges::count(known, types.emplace_back(lower_case(name))) == 0) {
      throw UsageError(Code{"unknown-type"}, "there is no type '{}'; there are {}", name, join(known));
    }
  }
  return types;
}

std::vector<uint32_t> sorted_layers(std::vector<uint32_t> layers) {
  std::ranges::sort(layers);
  layers.erase(std::unique(layers.begin(), layers.end()), layers.end());
  return layers;
}

families::LoadOptions load_options_of(const CheckpointOptions& options) {
  return {.pre_tokenizer = options.pre_tokenizer,
          .base = options.base,
          .prediction_layers = options.prediction_layers,
          .loras = options.loras};
}

pipeline::Request request_of(const CheckpointOptions& checkpoint, const QuantizeOptions& quantize,
                             const MetadataEdits& edits, Notices& notices) {
  if (quantize.save_recipe && !quantize.fit) throw UsageError(Code{"recipe-without-fit"}, "there is no recipe to save");
  pipeline::Request request;
  request.load = load_options_of(checkpoint);
  request.recipe = {.tensor_types = overrides_of(quantize.tensor_types, notices),
                    .output_tensor_type = tensor_type_of(quantize.output_tensor_type),
                    .token_embedding_type = tensor_type_of(quantize.token_embedding_type),
                    .leave_output_tensor = quantize.leave_output_tensor,
                    .pure = quantize.pure,
                    .allow_requantize = quantize.allow_requantize};
  std::vector<Path> imatrices = quantize.more_imatrices;
  if (quantize.imatrix) imatrices.insert(imatrices.begin(), *quantize.imatrix);
  if (!imatrices.empty()) {
    request.imatrix = {.path = imatrices.front(),
                       .include_weights = quantize.include_weights,
                       .exclude_weights = quantize.exclude_weights,
                       .more_paths = {imatrices.begin() + 1, imatrices.end()},
                       .feedback = !quantize.no_feedback};
  } else if (!quantize.include_weights.empty() || !quantize.exclude_weights.empty()) {
    throw UsageError(Code{"filter-without-imatrix"}, "there is no importance matrix to filter");
  }
  request.pruned_layers = sorted_layers(quantize.prune_layers);
  request.edits = io::with_template_read(edits);
  return request;
}

pipeline::Request request_of(const ConvertOptions& options, Notices& notices) {
  if (options.source.empty()) throw UsageError("a conversion needs a source");
  if (options.output.empty() && !options.dry_run)
    throw UsageError(Code{"needs-output"}, "a conversion needs an output");
  QuantizeOptions quantize = options.quantize;
  if (!options.fits.empty()) quantize.save_recipe.reset();  // They have recipes to save.
  pipeline::Request request = request_of(options.checkpoint, quantize, options.edits, notices);
  request.source = options.source;
  request.output = options.output.empty() ? "model-{type}.gguf" : options.output;
  add_ladder(options, request, notices);
  request.recipe.allow_missing_imatrix = options.dry_run;

  request.projector_output = options.mmproj;
  if (options.mmproj_type) {
    if (!options.mmproj) throw UsageError(Code{"type-without-mmproj"}, "there is no projector to give a type");
    request.projector_type = checked_file_types({*options.mmproj_type})[0];
  }

  if (options.split_max_size == 0U || options.split_max_tensors == 0U) throw UsageError("a split's limit cannot be 0");
  request.splits = {.max_size = options.split_max_size,
                    .max_tensors = options.split_max_tensors,
                    .metadata_only_first = options.no_tensor_first_split};
  if (options.keep_split && request.splits.any()) throw UsageError("splits cannot be both kept and cut anew");
  check_part(options.part);
  if (options.part.count > 1 && !request.splits.any() && !options.keep_split && !request.is_ladder()) {
    throw UsageError(Code{"part-without-splits"}, "parts share out whole files, and there is only one");
  }
  return request;
}

}  // namespace togguf::convert
