#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "togguf/error.h"

namespace togguf {

struct InspectedKey {
  std::string name;
  std::string type;  // of an array, its items'
  bool is_array = false;
  uint64_t count = 1;
  std::optional<std::string> json;  // the value; none for an array of more than 256 items
  std::optional<std::string> text;  // the value, if it is one string
};

struct InspectedTensor {
  std::string name;
  std::vector<uint64_t> shape;
  std::string type;
  uint64_t bytes = 0;
  std::string role;
};

// The tensors of one kind, such as "attention".
struct InspectedRole {
  std::string name;
  uint64_t weights = 0;  // unpacked, and without scales
  uint64_t bytes = 0;    // with scales
  std::vector<std::string> types;

  std::optional<double> bits_per_weight() const {
    return weights == 0 ? std::nullopt : std::optional(8 * static_cast<double>(bytes) / static_cast<double>(weights));
  }
};

struct InspectedTokenizer {
  struct SpecialToken {
    std::string role;  // "bos", "eos", ...
    uint64_t id = 0;
    std::string text;
  };

  std::string model;
  std::string pre_tokenizer;
  uint64_t tokens = 0;
  std::vector<SpecialToken> special_tokens;
};

// What the headers of a GGUF or a checkpoint say.
struct Inspection {
  std::filesystem::path path;
  std::string format;  // gguf, safetensors or pytorch
  std::vector<std::string> files;
  uint64_t file_bytes = 0;
  std::string architecture;  // general.architecture, or the one in config.json
  std::optional<std::string> file_type;
  std::vector<InspectedKey> keys;  // of a checkpoint, those that a conversion would write, as far as it gets
  std::optional<InspectedTokenizer> tokenizer;
  std::vector<InspectedTensor> tensors;  // as stored
  std::vector<InspectedRole> roles;      // those that occur, largest first
  InspectedRole all;
  Notices notices;
};

// `source` is a GGUF or any of its splits, a checkpoint's folder, a .safetensors file or an org/name.
TOGGUF_API Inspection inspect_model(const std::filesystem::path& source);
TOGGUF_API std::string to_json(const Inspection& inspection);

}  // namespace togguf
