#pragma once

#include "togguf/options.h"
#include "togguf/run.h"

namespace togguf {

struct CreateOptions {
  std::string name = {};  // "[NAMESPACE/]MODEL[:TAG]"
  std::filesystem::path modelfile = "Modelfile";
  std::optional<std::filesystem::path> store = {};  // default: $OLLAMA_MODELS, or ~/.ollama/models
  std::string type = "auto";
  bool no_mmproj = false;
  CheckpointOptions checkpoint = {};
  QuantizeOptions quantize = {};
  MetadataEdits edits = {};
  Resources resources = {};
  std::optional<std::string> from = {};  // what a FROM line takes; the Modelfile is then not read
  // Such as "0.24" or "newest". Default: what `ollama --version` says, which asks its server; else the newest.
  std::optional<std::string> ollama_version = {};
};

struct CreatedLayer {
  std::string kind;  // "model", "template", ...
  std::filesystem::path path;
  uint64_t bytes = 0;
};

struct CreateReport {
  std::string name;  // as `ollama list` shows it
  std::filesystem::path store;
  std::filesystem::path manifest;
  std::vector<CreatedLayer> layers;
  std::string chat_format;  // the one that was supplied, if any
  Notices notices;
  RunTotals totals;
  std::string ollama_version;  // the release that the model is for, or "newest"
};

// Writes a model straight into Ollama's store, going on from where an earlier run stopped.
TOGGUF_API CreateReport create_ollama_model(const CreateOptions& options, const Observer& observer = {});
TOGGUF_API std::string to_json(const CreateReport& report);

}  // namespace togguf
