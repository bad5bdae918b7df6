#include "tools/ollama/support.h"

#include <numeric>

#include "families/oldest_build.h"
#include "pipeline/plan/prune.h"

namespace togguf::tools {
namespace {

// Ollama's own engine takes every block for one of the model's.
void drop_prediction_layers(families::Model& model, Notices& notices) {
  const std::string prefix = model.metadata.architecture() + ".";
  const double blocks = model.metadata.number(prefix + "block_count").value_or(0);
  const double extra = model.metadata.number(prefix + "nextn_predict_layers").value_or(0);
  const bool plausible = extra >= 1 && extra < blocks && blocks <= model.tensors.size();
  if (!plausible) return;
  std::vector<uint32_t> layers(static_cast<size_t>(extra));
  std::iota(layers.begin(), layers.end(), static_cast<uint32_t>(blocks - extra));
  pipeline::prune_layers(model, layers, notices);
  notices.push_back({"prediction-layers-left-out",
                     "the next-token-prediction layers are left out, since Ollama 0.24 cannot load them"});
}

std::string_view ollama_problem(const Metadata& metadata, Companions companions) {
  const families::Architecture& architecture = families::architecture_of(metadata);
  const families::OllamaStatus& status = architecture.ollama;
  const bool prefers_own = status.engine == families::OllamaEngine::own;
  if (companions.projector && status.projector == families::OllamaProjector::fails) {
    return "does not load this family with a projector";
  }
  if (prefers_own && companions.projector) return "";
  if (prefers_own && companions.adapter) {
    return "does not load an ADAPTER on this family; merge it into the checkpoint first";
  }
  if (!status.problem.empty() && (status.has_problem == nullptr || status.has_problem(metadata))) return status.problem;
  const bool is_recent = families::oldest_build(metadata, {}) > families::kOldestBuild;
  return is_recent && !prefers_own ? "is older than any llama.cpp that is known to run this family" : "";
}

}  // namespace

bool ollama_runs_projector(std::string_view architecture) {
  return families::architecture_named(architecture).ollama.projector == families::OllamaProjector::runs;
}

void adapt_to_ollama(families::Model& model, Notices& notices) {
  Metadata& metadata = model.metadata;
  const families::OllamaStatus& status = families::architecture_of(metadata).ollama;
  // llama.cpp's converter may leave it out. That means false there, but true to Ollama's own engine.
  if (metadata.text("tokenizer.ggml.pre").value_or("").starts_with("qwen") &&
      !metadata.has("tokenizer.ggml.add_bos_token")) {
    metadata.set("tokenizer.ggml.add_bos_token", false);
  }
  const auto full_key = [&](std::string_view key) { return fmt::format("{}.{}", metadata.architecture(), key); };
  for (const families::OllamaKey& key : status.other_keys) {
    if (const Value* value = metadata.find(full_key(key.usual))) metadata.set(full_key(key.ollamas), *value);
  }
  if (status.adapt != nullptr) status.adapt(metadata);
  if (status.drops_prediction_layers) drop_prediction_layers(model, notices);
}

void warn_about_ollama(const Metadata& metadata, Companions companions, Notices& notices) {
  if (const std::string_view problem = ollama_problem(metadata, companions); !problem.empty()) {
    notices.push_back(
        {"ollama-differs", fmt::format("{}: Ollama 0.24 {}; see docs/ollama.md", metadata.architecture(), problem)});
  }
}

}  // namespace togguf::tools
