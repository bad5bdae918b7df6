#include "tools/ollama/support.h"

#include <algorithm>
#include <numeric>

#include "pipeline/plan/prune.h"

namespace togguf::tools {
namespace {

bool is_among(std::string_view architecture, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, architecture) > 0;
}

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
  const std::string family = metadata.architecture();
  const auto number = [&](const char* key) { return metadata.number(family + key).value_or(0); };
  const bool own_engine =
      !companions.projector && is_among(family, {"bert", "gemma3", "gemma3n", "gemma4", "gpt-oss", "lfm2", "lfm2moe",
                                                 "llama4", "mistral3", "nemotron_h", "nemotron_h_moe", "nomic-bert",
                                                 "qwen3", "qwen35", "qwen35moe", "qwen3moe", "qwen3next"});
  const bool is_glm_ocr = family == "glm4" && metadata.has("glm4.rope.dimension_sections");
  if (is_glm_ocr || is_among(family, {"deepseek2-ocr", "qwen3vl", "qwen3vlmoe"})) return "does not run this family";
  if (companions.projector && is_among(family, {"gemma4", "lfm2", "qwen35", "qwen35moe"})) {
    return "does not load this family with a projector";
  }
  if (!own_engine) return "";
  if (companions.adapter) return "does not load an ADAPTER on this family; merge it into the checkpoint first";
  if (family == "gemma3n") return "gives other results than llama.cpp for this family";
  if (family == "llama4") return "gives other results than llama.cpp for this family, unless it has its projector";
  if (family == "nomic-bert") return "does not lower the case of this family's input, as the model expects";
  if (metadata.text(family + ".rope.scaling.type") == "yarn" &&
      (is_among(family, {"qwen3", "qwen3moe"}) ||
       (family == "mistral3" && number(".rope.scaling.yarn_log_multiplier") != 0 &&
        number(".rope.scaling.yarn_log_multiplier") != 1))) {
    return "scales this family's attention under YaRN otherwise than llama.cpp";
  }
  return "";
}

}  // namespace

bool ollama_runs_projector(std::string_view architecture) {
  return is_among(architecture, {"gemma3", "llama", "llama4", "mistral3", "qwen2vl"});
}

void adapt_to_ollama(families::Model& model, Notices& notices) {
  Metadata& metadata = model.metadata;
  const std::string family = metadata.architecture();
  const auto also_as = [&](const char* key, const char* ollamas_key) {
    if (const Value* value = metadata.find(family + key)) metadata.set(family + ollamas_key, *value);
  };
  // llama.cpp's converter may leave it out. That means false there, but true to Ollama's own engine.
  if (metadata.text("tokenizer.ggml.pre").value_or("").starts_with("qwen") &&
      !metadata.has("tokenizer.ggml.add_bos_token")) {
    metadata.set("tokenizer.ggml.add_bos_token", false);
  }
  if (family == "deepseek2" && metadata.text("tokenizer.ggml.pre") == "deepseek-v3") {
    // Ollama's own engine scales DeepSeek's attention by the cache's key length instead of the head's. It takes only
    // models whose pre-tokenizer has this name, so another name for the same rules sends them to its llama.cpp.
    metadata.set("tokenizer.ggml.pre", "hunyuan-dense");
  } else if (family == "gemma3") {
    also_as(".rope.freq_base_swa", ".rope.local.freq_base");
  } else if (family == "gemma4") {
    // Ollama overlooks a list of unsigned numbers.
    if (const Value* heads = metadata.find("gemma4.attention.head_count_kv");
        heads != nullptr && heads->type() == ValueType::u32 && heads->is_array()) {
      metadata.set("gemma4.attention.head_count_kv",
                   Value(ValueType::i32, heads->size(), std::string(heads->encoded_items())));
    }
  } else if (family == "llama4") {
    also_as(".attention.key_length", ".attention.head_dim");
  } else if (family == "mistral3") {
    also_as(".rope.scaling.yarn_log_multiplier", ".rope.scaling.mscale");
    also_as(".rope.scaling.yarn_log_multiplier", ".rope.scaling.mscale_all_dim");
    also_as(".rope.scaling.yarn_beta_fast", ".rope.scaling.beta_fast");
    also_as(".rope.scaling.yarn_beta_slow", ".rope.scaling.beta_slow");
    also_as(".attention.temperature_scale", ".rope.scaling_beta");
  } else if (is_among(family, {"qwen35", "qwen35moe", "qwen3next"})) {
    drop_prediction_layers(model, notices);
  }
}

void warn_about_ollama(const Metadata& metadata, Companions companions, Notices& notices) {
  if (const std::string_view problem = ollama_problem(metadata, companions); !problem.empty()) {
    notices.push_back(
        {"ollama-differs", fmt::format("{}: Ollama 0.24 {}; see docs/ollama.md", metadata.architecture(), problem)});
  }
}

}  // namespace togguf::tools
