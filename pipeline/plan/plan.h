#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/gguf/metadata_edits.h"
#include "pipeline/plan/source.h"
#include "pipeline/plan/splits.h"
#include "quant/importance/imatrix.h"

namespace togguf::pipeline {

// One of the two.
struct SizeLimit {
  uint64_t bytes = 0;
  double bits_per_weight = 0;
};

// A ladder's file with a name of its own.
struct Rung {
  std::string name;  // empty for the type's
  std::string type = "auto";
  std::vector<quant::TypeOverride> tensor_types;  // before the request's
  std::optional<SizeLimit> fit;                   // in place of those two, for make_fitted_plan()
};

struct Request {
  Path source;
  Path output;                                // "{type}" in it becomes the type's name
  std::vector<std::string> types = {"auto"};  // several make a ladder
  families::LoadOptions load;
  quant::RecipeOptions recipe;
  std::optional<quant::ImatrixOptions> imatrix;
  std::vector<uint32_t> pruned_layers;
  MetadataEdits edits;
  SplitOptions splits;
  std::optional<Path> projector_output;
  std::optional<std::string> projector_type;
  std::vector<Rung> rungs;  // after `types`

  bool is_ladder() const { return types.size() + rungs.size() > 1; }
};

// Where one tensor goes in one file.
struct Placement {
  size_t file;
  TensorType type;
  uint64_t offset;  // from the start of the file
};

struct PlannedTensor {
  std::string name;
  View view;
  bool has_importance = false;  // the imatrix knows it by its index in the plan
  std::vector<Placement> placements;
};

struct PlannedFile {
  Path path;
  Path whole;  // what the model would be called unsplit
  std::string type_name;
  std::string header;
  uint64_t size = 0;
  // It holds the plan's tensors [first_tensor, end_tensor).
  size_t first_tensor = 0;
  size_t end_tensor = 0;
  std::optional<uint32_t> oldest_build;  // of llama.cpp that is known to run the whole model

  bool is_split() const { return path != whole; }
};

// Everything about the output, decided before any large tensor is read.
struct Plan {
  Path source;
  std::vector<PlannedTensor> tensors;  // the model's, then the projector's
  std::vector<PlannedFile> files;
  std::shared_ptr<const quant::Imatrix> imatrix;
  std::vector<std::shared_ptr<const io::SourceFile>> inputs;
  Notices notices;
  bool lacks_shards = false;  // `inputs` has only one part's
};

Source load_source(const Request& request);

// Makes every refusal that needs no weights, and writes nothing.
Plan make_plan(const Request& request);
// The same for a source that is loaded already.
Plan make_plan(const Request& request, Source source);

}  // namespace togguf::pipeline
