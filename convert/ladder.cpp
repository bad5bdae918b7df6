#include "convert/ladder.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "convert/request.h"
#include "pipeline/fit/fit.h"

namespace togguf::convert {
namespace {

// Publishers' names for a type whose embedding and output matrix are Q8_0.
struct LargeVariant {
  std::string_view name;
  std::string_view type;
};
constexpr LargeVariant kLargeVariants[] = {
    {"q2_k_l", "q2_k"}, {"q3_k_xl", "q3_k_l"}, {"q4_k_l", "q4_k_m"}, {"q5_k_l", "q5_k_m"}, {"q6_k_l", "q6_k"}};

void require_own_name(const std::string& name) {
  constexpr size_t kLongestName = 40;
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '-'; };
  if (name.empty() || name.size() > kLongestName || name[0] == '.' || !std::ranges::all_of(name, is_plain)) {
    throw UsageError("'{}' is no name for a variant: use up to {} letters, digits and _.-", name, kLongestName);
  }
  if (std::ranges::count(quant::file_type_names(), lower_case(name)) > 0) {
    throw UsageError("a variant cannot have the name of the standard type {}", name);
  }
}

}  // namespace

void add_ladder(const ConvertOptions& options, pipeline::Request& request, Notices& notices) {
  std::vector<std::string> types;
  for (const std::string& type : options.types) {
    const auto* large = std::ranges::find(kLargeVariants, lower_case(type), &LargeVariant::name);
    if (large == std::end(kLargeVariants)) {
      types.push_back(type);
    } else {
      request.rungs.push_back({.name = upper_case(type),
                               .type = std::string(large->type),
                               .tensor_types = {{R"(^(token_embd|output)\.weight$)", TensorType::Q8_0}}});
    }
  }
  for (const TypeVariant& variant : options.variants) {
    require_own_name(variant.name);
    request.rungs.push_back({.name = variant.name,
                             .type = checked_file_types({variant.type})[0],
                             .tensor_types = overrides_of(variant.tensor_types, notices)});
  }
  if (options.quantize.fit) request.rungs.push_back(pipeline::rung_to_fit({.bytes = *options.quantize.fit}));
  for (const FitSize& size : options.fits) {
    request.rungs.push_back(pipeline::rung_to_fit({size.bytes, size.bits_per_weight}));
  }

  request.types = checked_file_types(types);
  const bool has_one_fit = request.rungs.size() == 1 && request.rungs[0].fit;
  // Beside one size, auto only says that no type was chosen.
  if (has_one_fit && request.types == pipeline::Request().types) request.types.clear();
  if (request.types.empty() && request.rungs.empty()) request.types = pipeline::Request().types;
}

}  // namespace togguf::convert
