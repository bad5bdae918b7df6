#pragma once

#include "pipeline/plan/plan.h"
#include "pipeline/stream/stream.h"
#include "tools/ollama/modelfile.h"
#include "tools/ollama/release.h"
#include "tools/ollama/store.h"

namespace togguf::tools {

// The GGUFs that a Modelfile's FROM, ADAPTER and DRAFT call for. Each planned file's name is its layer's kind.
struct WeightPlans {
  std::vector<pipeline::Plan> plans;
  std::optional<OllamaManifest> parent;  // FROM names this model of the store
  Metadata metadata;                     // the model's, as it will be stored
  uint64_t parameter_count = 0;
  std::vector<TensorType> types;  // of each tensor, if the model is written anew
  std::string type_name;          // empty if the parent's weights serve as they are
  bool has_chat_format = false;   // the Modelfile or the parent has a template or a renderer
  std::vector<std::string> fitted_rules;
  Notices notices;

  bool has(std::string_view kind) const;
};

struct WeightOptions {
  pipeline::Request request;       // its source and outputs are set here
  std::optional<uint64_t> fit;     // for the model
  pipeline::StreamOptions stream;  // for the samples that fitting reads
  bool no_projector = false;
  OllamaRelease release;
};

WeightPlans plan_weights(const Modelfile& modelfile, const WeightOptions& options, const OllamaStore& store,
                         const Path& work_folder);

}  // namespace togguf::tools
