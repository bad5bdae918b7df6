#include "quant/recipe/overrides.h"

#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <memory>

#include "base/text.h"
#include "io/store/named_text.h"
#include "quant/recipe/mixes.h"
#include "quant/recipe/name_list.h"
#include "quant/recipe/tensor_roles.h"

namespace togguf::quant {
namespace {

constexpr uint64_t kLargestOverrideFile = 16 << 20;

std::unique_ptr<RE2> compile_pattern(const std::string& pattern) {
  RE2::Options options;
  options.set_log_errors(false);
  options.set_case_sensitive(false);
  auto compiled = std::make_unique<RE2>(pattern, options);
  if (!compiled->ok())
    throw UsageError("the pattern '{}' is not valid in RE2's syntax: {}", pattern, compiled->error());
  return compiled;
}

// Without backslashes for the usual names, so that it survives a terminal and a shell.
std::string literal_pattern(std::string_view text) {
  return replace_all(RE2::QuoteMeta(std::string(text)), "\\.", "[.]");
}

// The embeddings for each layer are a large table of their own, so an override that names it comes first.
bool is_named_layer_embedding(const std::string& name, const RecipeOptions& options) {
  return name == "per_layer_token_embd.weight" &&
         std::ranges::any_of(options.tensor_types, [&](const TypeOverride& given) {
           return RE2::PartialMatch(name, *compile_pattern(given.pattern));
         });
}

// Gives tensors to the overrides in order of precedence.
class OverrideMatcher {
 public:
  OverrideMatcher(const ModelFacts& model, Notices& notices)
      : model_(model), notices_(notices), types_(model.tensors.size()) {}

  template <typename Predicate>
  void apply(const std::string& option, TensorType type, const Predicate& matches) {
    bool matched = false;
    bool took = false;
    std::vector<std::string> refused;
    for (size_t i = 0; i < types_.size(); ++i) {
      const TensorFacts& tensor = model_.tensors[i];
      if (!matches(tensor.name)) continue;
      matched = true;
      if (types_[i]) continue;
      if (can_take(tensor, type)) {
        types_[i] = type;
        took = true;
      } else if (tensor.fixed_type != type) {
        refused.push_back(tensor.name);
      }
    }
    if (!matched) {
      notices_.push_back({"option-matches-nothing", fmt::format("{} matches no tensor", option)});
    } else if (!refused.empty()) {
      notices_.push_back({"override-refused", fmt::format("{} leaves out what llama.cpp needs unquantized: {}", option,
                                                          list_names(refused))});
    } else if (!took) {
      notices_.push_back(
          {"override-shadowed",
           fmt::format("{} has no effect: the type of every tensor that it matches is already set", option)});
    }
  }

  std::vector<std::optional<TensorType>> types() && { return std::move(types_); }

 private:
  bool can_take(const TensorFacts& tensor, TensorType type) const {
    if (is_quantizable(tensor, model_)) return true;
    // Widening is always safe.
    return type == TensorType::F32 && !tensor.fixed_type &&
           (!model_.from_gguf || is_float(tensor.native_type.value_or(type)));
  }

  const ModelFacts& model_;
  Notices& notices_;
  std::vector<std::optional<TensorType>> types_;
};

}  // namespace

TensorType parse_tensor_type(std::string_view name) {
  const auto wanted = tensor_type_from_name(name);
  std::vector<std::string> known;
  for (const TypeLayout& layout : type_layouts()) {
    if (std::ranges::count(mixes(), layout.type, &Mix::base) == 0) continue;
    if (layout.type == wanted) return layout.type;
    known.push_back(lower_case(layout.name));
  }
  throw UsageError("'{}' is not a type for a single tensor; choose from {}", name, join(known));
}

TypeOverride parse_override(std::string_view text) {
  const size_t equals = text.rfind('=');
  if (equals == text.npos || equals == 0) throw UsageError("expected REGEX=TYPE, such as attn_v=q8_0, not '{}'", text);
  TypeOverride parsed{std::string(text.substr(0, equals)), parse_tensor_type(text.substr(equals + 1))};
  compile_pattern(parsed.pattern);
  return parsed;
}

std::vector<TypeOverride> read_overrides(const Path& path) {
  const std::string text = io::read_named_text(path, kLargestOverrideFile);
  const RE2 item_or_comment(R"(\s*(#.*|\S+))", RE2::Latin1);
  re2::StringPiece rest(text);
  std::vector<TypeOverride> overrides;
  for (std::string item; RE2::Consume(&rest, item_or_comment, &item);) {
    if (item.starts_with('#')) continue;
    try {
      overrides.push_back(parse_override(item));
    } catch (const UsageError& error) {
      const auto line = 1 + std::count(text.data(), rest.data(), '\n');
      throw InputError(path, "line {}: {}", line, error.what());
    }
  }
  return overrides;
}

std::string format_override(const TypeOverride& given) {
  return fmt::format("{}={}", given.pattern, lower_case(name_of(given.type)));
}

std::vector<TypeOverride> overrides_for(std::span<const std::pair<std::string, TensorType>> tensors) {
  std::vector<TypeOverride> overrides;
  std::map<std::pair<std::string, TensorType>, std::vector<std::string>> layers_of_ending;
  for (const auto& [name, type] : tensors) {
    if (const auto parts = split_layer_name(name)) {
      layers_of_ending[{literal_pattern(parts->ending), type}].push_back(std::to_string(parts->layer));
    } else {
      overrides.push_back({"^" + literal_pattern(name) + "$", type});
    }
  }
  for (const auto& [key, layers] : layers_of_ending) {
    overrides.push_back({fmt::format("^blk[.]({}){}$", join(layers, "|"), key.first), key.second});
  }
  return overrides;
}

std::vector<std::optional<TensorType>> match_overrides(const ModelFacts& model, const RecipeOptions& options,
                                                       Notices& notices) {
  OverrideMatcher matcher(model, notices);
  const auto is_embedding = [](const std::string& name) { return role_of(name) == Role::embedding; };
  const auto is_output = [](const std::string& name) { return role_of(name) == Role::output; };
  const bool tied = has_tied_embedding(model);

  if (options.token_embedding_type) {
    matcher.apply("the embedding's type", *options.token_embedding_type, [&](const std::string& name) {
      return is_embedding(name) && !is_named_layer_embedding(name, options);
    });
  }
  if (options.output_tensor_type && !tied)
    matcher.apply("the output matrix's type", *options.output_tensor_type, is_output);
  for (const TypeOverride& given : options.tensor_types) {
    const auto pattern = compile_pattern(given.pattern);
    matcher.apply("the override " + format_override(given), given.type,
                  [&](const std::string& name) { return RE2::PartialMatch(name, *pattern); });
  }
  // A tied embedding is the output matrix, but an option that names it comes first.
  if (options.output_tensor_type && tied) {
    matcher.apply("the output matrix's type", *options.output_tensor_type, is_embedding);
  }
  if (options.leave_output_tensor && tied) {
    notices.push_back({"no-output-tensor", "there is no output.weight to leave unquantized"});
  }
  return std::move(matcher).types();
}

}  // namespace togguf::quant
