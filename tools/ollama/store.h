#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace togguf::tools {

struct OllamaName {
  std::string host;
  std::string owner;
  std::string model;
  std::string tag;

  // "[[HOST/]NAMESPACE/]MODEL[:TAG]", or nothing. No part of a valid name can lead out of the store.
  static std::optional<OllamaName> parse(std::string_view text);
  // As `ollama list` shows it.
  std::string text() const;
};

struct OllamaLayer {
  std::string kind;  // "model", "template", ...: what follows application/vnd.ollama.image.
  std::string sha256;
  uint64_t size = 0;
};

struct OllamaManifest {
  OllamaLayer config;
  std::vector<OllamaLayer> layers;
};

// A folder of blobs and manifests, which a server may be using. It is valid after every step.
// What is made in it gets the owner and the permissions of its folder, since the server often runs as another user.
class OllamaStore {
 public:
  explicit OllamaStore(Path root) : root_(std::move(root)) {}
  // $OLLAMA_MODELS, or ~/.ollama/models.
  static Path default_root();

  const Path& root() const { return root_; }
  Path path_of(const OllamaLayer& layer) const { return root_ / "blobs" / ("sha256-" + layer.sha256); }
  // Names that differ only in case are one model.
  Path manifest_path(const OllamaName& name) const;

  // Refuses a model whose blobs are not all there.
  std::optional<OllamaManifest> find(const OllamaName& name) const;

  // Where a model's files are built: on the blobs' file system, and in a folder, which the server's pruning skips.
  Path work_folder(const OllamaName& name) const;

  // With those on the way to it. `folder` starts with root().
  void make_folder(const Path& folder) const;
  // Makes `file` a blob without copying it. Where there are hard links, the file also stays in its place.
  void adopt(const Path& file, const OllamaLayer& layer) const;
  // The work folder must exist.
  OllamaLayer add_blob(const OllamaName& name, std::string kind, std::string_view bytes) const;
  // Replaces any model of that name in one step.
  void publish(const OllamaName& name, const OllamaManifest& manifest) const;

 private:
  Path root_;
};

}  // namespace togguf::tools
