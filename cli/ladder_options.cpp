#include "cli/ladder_options.h"

#include <charconv>
#include <sstream>

#include "base/text.h"

namespace togguf::cli {
namespace {

FitSize parse_fit_size(const std::string& text) {
  constexpr std::string_view kBits = "bpw";
  if (!lower_case(text).ends_with(kBits)) return {.bytes = parse_file_size(text)};
  FitSize size;
  const char* end = text.data() + text.size() - kBits.size();
  if (std::from_chars(text.data(), end, size.bits_per_weight).ptr != end) {
    throw UsageError("'{}' is not a number of bits a weight, such as 4.5bpw", text);
  }
  return size;
}

TypeVariant parse_variant(const std::string& text) {
  std::istringstream words(text);
  std::string word;
  words >> word;
  const size_t equals = word.find('=');
  if (equals == std::string::npos) throw UsageError("'{}' does not start with NAME=TYPE", text);
  TypeVariant variant = {.name = word.substr(0, equals), .type = word.substr(equals + 1)};
  while (words >> word) {
    variant.tensor_types.push_back(word[0] == '@' ? TensorTypeRule{.file = word.substr(1)}
                                                  : TensorTypeRule{.rule = word});
  }
  return variant;
}

}  // namespace

void add_ladder_options(CommandLine& line, ConvertOptions& options) {
  line.optional("--fit", "SIZE[,SIZE...]",
                "One file for each, with the types that best fill it, such as 180G or 3.5bpw",
                [&options](const std::string& list) {
                  for (const std::string& size : parse_name_list(list)) options.fits.push_back(parse_fit_size(size));
                });
  line.repeated("--variant", "'NAME=TYPE RULE...'", "One more file: TYPE with rules of its own, REGEX=TYPE or @FILE",
                [&options](const std::string& text) { options.variants.push_back(parse_variant(text)); });
}

}  // namespace togguf::cli
