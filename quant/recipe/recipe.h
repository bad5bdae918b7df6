#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/metadata.h"
#include "base/shape.h"
#include "base/tensor_type.h"
#include "quant/recipe/mix_exceptions.h"

namespace togguf::quant {

// What a recipe may know of a tensor.
struct TensorFacts {
  std::string name;
  Shape shape;
  std::optional<TensorType> native_type;  // holds the source's weights as they are; none for GPTQ, say
  std::optional<TensorType> fixed_type;   // the only type that the runtime takes
  bool has_importance = false;
  // The checkpoint's NVFP4, MXFP4 or F8_E4M3. It is also the native type, unless a GGUF cannot hold this tensor so.
  std::optional<TensorType> released_type;
  std::optional<double> packed_bits;  // for each weight, scales included, if the source is quantized
};

struct ModelFacts {
  const Metadata& metadata;
  std::span<const TensorFacts> tensors;
  bool from_gguf = false;
  bool has_imatrix = false;
  MixExceptions exceptions;
};

struct TypeOverride {
  std::string pattern;
  TensorType type;
};

// llama-quantize's flags of the same names.
struct RecipeOptions {
  std::vector<TypeOverride> tensor_types;
  std::optional<TensorType> output_tensor_type;
  std::optional<TensorType> token_embedding_type;
  bool leave_output_tensor = false;
  bool pure = false;
  bool allow_requantize = false;
  bool allow_missing_imatrix = false;  // with a notice, where the output is not kept
};

struct Recipe {
  std::string name;               // in upper case, with auto and aliases resolved: "Q4_K_M"
  uint32_t file_type = 0;         // general.file_type
  std::vector<TensorType> types;  // for each of ModelFacts::tensors
};

// Every --type name, in lower case, aliases included.
std::vector<std::string> file_type_names();
// The name of a general.file_type, such as "Q4_K_M".
std::optional<std::string_view> file_type_name(uint32_t file_type);
std::optional<std::string_view> stated_file_type(const Metadata& metadata);
// "Q4_K" for "Q4_K_M", and a name without an alias for itself.
std::string_view shortest_name(std::string_view name);

// `file_type` is one of file_type_names() in any letter case, or this throws a UsageError.
Recipe choose_types(std::string_view file_type, const ModelFacts& model, const RecipeOptions& options,
                    Notices& notices);

// The order of a file's tensors: those outside any block first, then by layer, then by name.
bool comes_before(std::string_view first, std::string_view second);

}  // namespace togguf::quant
