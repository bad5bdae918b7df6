#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "families/load.h"
#include "io/os/file.h"
#include "quant/recipe/recipe.h"

namespace togguf::pipeline {

// A checkpoint or a GGUF, as views. Each model's tensors are in the order in which files hold them.
struct Source {
  Path path;  // where it was found
  bool is_gguf = false;
  families::Model model;
  std::optional<families::Model> projector;
  // The files that decide the tensors' bytes.
  std::vector<std::shared_ptr<const io::SourceFile>> files;
  Notices notices;
};

// `name` is a folder, an org/name in the Hugging Face cache, or a GGUF, whole or any of its splits.
Source load_source(const Path& name, const families::LoadOptions& options);

std::vector<quant::TensorFacts> tensor_facts(const families::Model& model);

}  // namespace togguf::pipeline
