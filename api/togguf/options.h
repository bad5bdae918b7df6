#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "togguf/error.h"

// Options that several commands take. A field means what the command line's option of that name does.
namespace togguf {

struct LoraMerge {
  std::filesystem::path adapter = {};
  double scale = 1;
};

struct CheckpointOptions {
  std::optional<std::filesystem::path> base = {};  // the model that a LoRA adapter was trained on
  std::optional<std::string> pre_tokenizer = {};   // llama.cpp's name for rules that togguf does not recognize
  bool prediction_layers = false;                  // keep them even if older llama.cpp then refuses the file
  std::vector<LoraMerge> loras = {};               // merged into the source, in this order
};

// One of the two.
struct TensorTypeRule {
  std::string rule = {};                           // "REGEX=TYPE"
  std::optional<std::filesystem::path> file = {};  // of such rules, separated by white space
};

// What decides each tensor's type, besides the file's type.
struct QuantizeOptions {
  std::optional<uint64_t> fit = {};  // in place of a file type: choose each tensor's to fill this many bytes
  std::optional<std::filesystem::path> save_recipe = {};
  std::optional<std::filesystem::path> imatrix = {};
  std::vector<std::string> include_weights = {};
  std::vector<std::string> exclude_weights = {};
  std::vector<TensorTypeRule> tensor_types = {};  // the first match holds
  std::optional<std::string> output_tensor_type = {};
  std::optional<std::string> token_embedding_type = {};
  bool leave_output_tensor = false;
  bool pure = false;
  bool allow_requantize = false;
  std::vector<uint32_t> prune_layers = {};
  std::vector<std::filesystem::path> more_imatrices = {};  // added to `imatrix`
  bool no_feedback = false;
};

struct MetadataEdits {
  // KEY=VALUE or KEY=TYPE:VALUE. A key keeps the type that llama.cpp requires of it, else the type that it has.
  std::vector<std::string> set = {};
  std::vector<std::string> unset = {};
  std::optional<std::filesystem::path> chat_template = {};
  std::optional<std::string> chat_template_text = {};  // in place of the file

  bool empty() const { return set.empty() && unset.empty() && !chat_template && !chat_template_text; }
};

struct FileType {
  std::string name;                // in lower case, such as "q4_k_m"
  std::optional<uint32_t> number;  // general.file_type; none for "auto" and for an alias
  std::string shortest_name;       // its alias, such as "q4_k", or else the name
};

TOGGUF_API std::vector<FileType> file_types();

}  // namespace togguf
