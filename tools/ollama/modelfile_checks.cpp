#include "tools/ollama/modelfile_checks.h"

#include <algorithm>

#include "base/text.h"

namespace togguf::tools {
namespace {

struct BuiltInNames {
  OllamaRelease since;
  std::vector<std::string> renderers;
  std::vector<std::string> parsers = renderers;
};

// From model/renderers/renderer.go and model/parsers/parsers.go.
std::vector<BuiltInNames> built_in_names() {
  const OllamaRelease always = {{0, 0, 0}};
  return {
      {.since = always,
       .renderers = {"cogito", "functiongemma", "gemma4", "glm-4.7", "glm-ocr", "laguna", "lfm2", "lfm2-thinking",
                     "nemotron-3-nano", "olmo3", "olmo3-think", "qwen3-coder", "qwen3-vl-instruct", "qwen3-vl-thinking",
                     "qwen3.5"}},
      {.since = always,
       .renderers = {"deepseek3.1", "gemma4-large", "gemma4-small", "olmo3-32b-think", "olmo3.1"},
       .parsers = {"deepseek3", "gemma4-no-thinking", "harmony", "ministral", "passthrough", "qwen3",
                   "qwen3-thinking"}},
      {.since = {{0, 30, 10}}, .renderers = {"cohere"}},
      {.since = {{0, 30, 11}}, .renderers = {"ornith"}},
      {.since = {{0, 32, 3}}, .renderers = {"poolside-v1"}},
      {.since = {{0, 32, 7}}, .renderers = {"glimmer"}},
      {.since = {{0, 32, 9}}, .renderers = {"nemotron-3.5-nano"}},
      {.since = {{0, 32, 12}}, .renderers = {"qwen3.8"}, .parsers = {}},
  };
}

void check_built_in_name(std::string_view kind, const std::string& name, std::vector<std::string> BuiltInNames::* list,
                         OllamaRelease release, Notices& notices) {
  std::vector<std::string> known;
  for (const BuiltInNames& names : built_in_names()) {
    if (names.since <= release) {
      known.insert(known.end(), (names.*list).begin(), (names.*list).end());
    } else if (std::ranges::count(names.*list, name) > 0) {
      notices.push_back({"ollama-unknown-name", fmt::format("{} has no {} {}; it came with {}", release.name(), kind,
                                                            name, names.since.text())});
      return;
    }
  }
  if (name.empty() || std::ranges::count(known, name) > 0) return;
  std::ranges::sort(known);
  notices.push_back(
      {"ollama-unknown-name", fmt::format("{} has no {} '{:.80}'; it has {}",
                                          std::min(release, kLastKnownOllama).name(), kind, name, join(known))});
}

}  // namespace

void check_modelfile_words(const Modelfile& modelfile, OllamaRelease release, Notices& notices) {
  if (modelfile.renderer) {
    check_built_in_name("renderer", *modelfile.renderer, &BuiltInNames::renderers, release, notices);
  }
  if (modelfile.parser) check_built_in_name("parser", *modelfile.parser, &BuiltInNames::parsers, release, notices);
  if (modelfile.parameters.contains("typical_p") && release >= OllamaRelease{{0, 34, 1}}) {
    notices.push_back({"ollama-retiring-parameter", "Ollama has deprecated typical_p, and may come to ignore it"});
  }
  if (!release.uses_llama_server() && (modelfile.draft || modelfile.parameters.contains("draft_num_predict"))) {
    notices.push_back({"ollama-ignores-draft",
                       release.name() + " ignores a DRAFT model and draft_num_predict; 0.30 and later use them"});
  }
}

}  // namespace togguf::tools
