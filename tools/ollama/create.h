#pragma once

#include "pipeline/run.h"
#include "tools/ollama/text_layers.h"

namespace togguf::tools {

// One model on its way into an Ollama store.
class Creation {
 public:
  // Makes every refusal that needs no weights, and writes nothing.
  Creation(OllamaStore store, OllamaName name, const Modelfile& modelfile, const WeightOptions& options);

  const Notices& notices() const { return notices_; }
  const WeightPlans& weights() const { return weights_; }
  const std::string& chat_format() const { return texts_.chat_format; }

  struct Report {
    OllamaManifest manifest;
    uint64_t bytes_read = 0;
    uint64_t bytes_written = 0;
    uint64_t bytes_resumed = 0;
    Notices notices;
  };
  // Writes the blobs, then the manifest, going on from wherever an earlier run stopped.
  Report run(const pipeline::StreamOptions& options) const;

 private:
  OllamaStore store_;
  OllamaName name_;
  WeightPlans weights_;
  Notices notices_;
  TextLayers texts_;
};

}  // namespace togguf::tools
