#include "tools/ollama/text_layers.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "io/store/json_file.h"
#include "tools/ollama/chat_format.h"

namespace togguf::tools {
namespace {

nlohmann::json stored_object(const Path& blob) {
  const Json json = io::load_json(blob);
  if (!json.is_object()) throw json.error("should be an object");
  return nlohmann::json::parse(json.dump());
}

// "135M", "7.6B": Ollama chooses Gemma 4's renderer by it.
std::string parameter_label(uint64_t count) {
  if (count >= 1'000'000'000) return fmt::format("{:.1f}B", count / 1e9);
  return count >= 1'000'000 ? fmt::format("{:.0f}M", count / 1e6) : fmt::format("{:.0f}K", count / 1e3);
}

// Ollama does not read these keys, which come from generation_config.json.
nlohmann::json sampling_defaults(const Metadata& metadata) {
  constexpr std::pair<const char*, const char*> kNames[] = {{"temp", "temperature"},
                                                            {"top_k", "top_k"},
                                                            {"top_p", "top_p"},
                                                            {"min_p", "min_p"},
                                                            {"penalty_repeat", "repeat_penalty"},
                                                            {"penalty_last_n", "repeat_last_n"}};
  nlohmann::json parameters = nlohmann::json::object();
  for (const auto& [key, parameter] : kNames) {
    const auto value = metadata.number(std::string("general.sampling.") + key);
    // Through its shortest text, 0.7f stays 0.7.
    if (value && std::abs(*value) < 1e9)
      parameters[parameter] = nlohmann::json::parse(fmt::format("{}", static_cast<float>(*value)));
  }
  return parameters;
}

void describe_weights(const WeightPlans& weights, nlohmann::json& config) {
  if (!weights.type_name.empty()) {
    const std::string family = weights.metadata.architecture();
    config.update({{"model_format", "gguf"},
                   {"model_family", family},
                   {"model_families", nlohmann::json::array({family})},
                   {"model_type", parameter_label(weights.parameter_count)},
                   {"file_type", weights.type_name}});
    if (weights.has("projector")) config["model_families"].push_back("clip");
  }
  if (weights.has("draft")) config["draft"] = {{"model_format", "gguf"}};
  config.update({{"architecture", "amd64"}, {"os", "linux"}, {"rootfs", {{"type", "layers"}}}});
}

void supply_chat_format(const Metadata& metadata, TextLayers& layers, nlohmann::json& config,
                        nlohmann::json& parameters, Notices& notices) {
  if (const auto format = recognize_chat_format(metadata)) {
    layers.chat_format = format->name;
    if (!format->go_template.empty()) layers.texts.emplace_back("template", format->go_template);
    if (!format->renderer.empty()) config.update({{"renderer", format->renderer}, {"parser", format->parser}});
    if (!format->stops.empty()) parameters.emplace("stop", format->stops);
  } else if (!metadata.has(metadata.architecture() + ".pooling_type")) {
    notices.push_back(
        {"ollama-no-chat-format",
         fmt::format("{}, so Ollama 0.24 will drop the roles and the system prompt of a chat; add a TEMPLATE or a "
                     "RENDERER to the Modelfile",
                     metadata.has("tokenizer.chat_template") ? "togguf does not know this model's chat format"
                                                             : "this model has no chat template")});
  }
}

}  // namespace

TextLayers compose_text_layers(const Modelfile& modelfile, const WeightPlans& weights, const OllamaStore& store,
                               Notices& notices) {
  TextLayers layers;
  nlohmann::json config = nlohmann::json::object();
  nlohmann::json parameters = config;
  if (weights.parent) {
    config = stored_object(store.path_of(weights.parent->config));
    for (const OllamaLayer& layer : weights.parent->layers) {
      const bool replaced = weights.has(layer.kind) || (layer.kind == "template" && modelfile.chat_template) ||
                            (layer.kind == "system" && modelfile.system) ||
                            (layer.kind == "messages" && !modelfile.messages.empty());
      if (layer.kind == "params") {
        parameters.update(stored_object(store.path_of(layer)));
      } else if (!replaced) {
        layers.inherited.push_back(layer);
      }
    }
  } else {
    parameters = sampling_defaults(weights.metadata);
  }
  describe_weights(weights, config);

  if (modelfile.chat_template) {
    layers.texts.emplace_back("template", *modelfile.chat_template);
    // An inherited renderer would outrank it.
    config.erase("renderer");
    config.erase("parser");
  } else if (!weights.has_chat_format) {
    supply_chat_format(weights.metadata, layers, config, parameters, notices);
  }
  if (modelfile.renderer) config["renderer"] = *modelfile.renderer;
  if (modelfile.parser) config["parser"] = *modelfile.parser;
  if (modelfile.required_version) config["requires"] = *modelfile.required_version;
  layers.config = config.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);

  if (modelfile.system) layers.texts.emplace_back("system", *modelfile.system);
  for (const std::string& license : modelfile.licenses) layers.texts.emplace_back("license", license);
  for (const auto& parameter : modelfile.parameters) {
    std::visit([&](auto value) { parameters[parameter.first] = value; }, parameter.second);
  }
  if (!modelfile.stops.empty()) parameters["stop"] = modelfile.stops;
  if (!parameters.empty()) layers.texts.emplace_back("params", parameters.dump());
  nlohmann::json messages;
  for (const auto& [role, content] : modelfile.messages) messages.push_back({{"role", role}, {"content", content}});
  if (!messages.empty()) layers.texts.emplace_back("messages", messages.dump());
  return layers;
}

}  // namespace togguf::tools
