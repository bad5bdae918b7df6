#pragma once

#include "togguf/options.h"
#include "togguf/run.h"

// A GGUF that carries a folder's files as tensors of bytes.
namespace togguf {

struct PackOptions {
  std::filesystem::path folder = {};
  std::filesystem::path output = {};
  std::optional<std::filesystem::path> vocabulary = {};  // a checkpoint whose vocabulary and chat template to add
  std::optional<std::string> pre_tokenizer = {};
  MetadataEdits edits = {};
};

struct UnpackOptions {
  std::filesystem::path container = {};
  std::filesystem::path folder = {};  // made if need be; nothing in it is replaced
};

struct ContainerReport {
  std::filesystem::path output;
  uint64_t files = 0;
  uint64_t bytes = 0;
  Notices notices;
  RunTotals totals;
};

// A symbolic link to a file is stored as that file.
TOGGUF_API ContainerReport pack_container(const PackOptions& options, const Observer& observer = {});
TOGGUF_API ContainerReport unpack_container(const UnpackOptions& options);
TOGGUF_API std::string to_json(const ContainerReport& report);

}  // namespace togguf
