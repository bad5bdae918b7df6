#include "tools/ollama/support.h"

#include <algorithm>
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
                     "the next-token-prediction layers are left out, since Ollama cannot load them before 0.30"});
}

std::vector<std::string> keys_of_old_ollama(const Metadata& metadata) {
  const std::string prefix = metadata.architecture() + ".";
  std::vector<std::string> found;
  for (const families::OllamaKey& key : families::architecture_of(metadata).ollama.other_keys) {
    const Value* usual = metadata.find(prefix + std::string(key.usual));
    const Value* other = metadata.find(prefix + std::string(key.ollamas));
    if (usual != nullptr && other != nullptr && *usual == *other) found.push_back(prefix + std::string(key.ollamas));
  }
  return found;
}

// Ollama reads a file's header itself, before any engine does. Types are numbered in the order of their coming.
std::string unknown_type_problem(std::span<const TensorType> types, OllamaRelease release) {
  const TensorType last = release.uses_llama_server() ? TensorType::Q1_0 : TensorType::MXFP4;
  if (types.empty() || release > kLastKnownOllama || std::ranges::max(types) <= last) return "";
  return fmt::format("does not know the type {}", name_of(std::ranges::max(types)));
}

std::string llama_server_problem(const Metadata& metadata, OllamaRelease release) {
  Metadata keys = metadata;
  if (release.loads_all_prediction_layers()) keys.erase(metadata.architecture() + ".nextn_predict_layers");
  const std::optional<uint32_t> build = release.llama_cpp_build();
  if (!build || families::oldest_build(keys, {}) <= build) return "";
  return fmt::format("has llama.cpp's build {}, which is older than any that is known to run this model", *build);
}

std::string_view old_engines_problem(const Metadata& metadata, Companions companions) {
  const families::Architecture& architecture = families::architecture_of(metadata);
  const families::OllamaStatus& status = architecture.ollama;
  const bool prefers_own = status.engine == families::OllamaEngine::own;
  if (companions.projector && status.projector == families::OllamaProjector::fails) {
    return "does not load this family with a projector";
  }
  if (prefers_own && companions.projector) return "";
  if (prefers_own && companions.adapter) {
    return "does not load an ADAPTER on this family; merge it into the weights instead";
  }
  if (!status.problem.empty() && (status.has_problem == nullptr || status.has_problem(metadata))) return status.problem;
  const bool is_recent = families::oldest_build(metadata, {}) > families::kOldestBuild;
  return is_recent && !prefers_own ? "is older than any llama.cpp that is known to run this family" : "";
}

}  // namespace

bool has_keys_of_old_ollama(const Metadata& metadata) { return !keys_of_old_ollama(metadata).empty(); }

bool ollama_runs_projector(std::string_view architecture, OllamaRelease release) {
  return release.uses_llama_server() ||
         families::architecture_named(architecture).ollama.projector == families::OllamaProjector::runs;
}

void adapt_to_ollama(families::Model& model, OllamaRelease release, Notices& notices) {
  Metadata& metadata = model.metadata;
  if (release.uses_llama_server()) {
    for (const std::string& key : keys_of_old_ollama(metadata)) metadata.erase(key);
    return;
  }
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

void warn_about_ollama(const Metadata& metadata, std::span<const TensorType> types, Companions companions,
                       OllamaRelease release, Notices& notices) {
  std::string problem = unknown_type_problem(types, release);
  if (problem.empty()) {
    problem = release.uses_llama_server() ? llama_server_problem(metadata, release)
                                          : std::string(old_engines_problem(metadata, companions));
  }
  if (problem.empty()) return;
  notices.push_back({"ollama-differs",
                     fmt::format("{}: {} {}; see docs/ollama.md", metadata.architecture(), release.name(), problem)});
}

}  // namespace togguf::tools
