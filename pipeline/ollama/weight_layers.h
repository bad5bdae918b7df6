#pragma once

#include "io/modelfile.h"
#include "io/ollama_store.h"
#include "pipeline/planner.h"

namespace togguf::pipeline {

// The GGUFs that a Modelfile's FROM, ADAPTER and DRAFT call for. Each planned file's name is its layer's kind.
struct WeightPlans {
  std::vector<Plan> plans;
  std::optional<io::OllamaManifest> parent;  // FROM names this model of the store
  Metadata metadata;                         // the model's, as it will be stored
  uint64_t parameter_count = 0;
  std::string type_name;         // empty if the parent's weights serve as they are
  bool has_chat_format = false;  // the Modelfile or the parent has a template or a renderer
  Notices notices;

  bool has(std::string_view kind) const;
};

struct WeightOptions {
  Request request;  // its source and outputs are set here
  Planner planner;  // for the model
  bool no_projector = false;
};

WeightPlans plan_weights(const io::Modelfile& modelfile, const WeightOptions& options, const io::OllamaStore& store,
                         const Path& work_folder);

}  // namespace togguf::pipeline
