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

void warn_of_no_chat_format(const Metadata& metadata, OllamaRelease release, Notices& notices) {
  if (metadata.has(metadata.architecture() + ".pooling_type")) return;
  notices.push_back(
      {"ollama-no-chat-format",
       fmt::format("{}, so {} will {}; add a TEMPLATE or a RENDERER to the Modelfile",
                   metadata.has("tokenizer.chat_template") ? "togguf does not know this model's chat format"
                                                           : "this model has no chat template",
                   release.name(),
                   release.uses_llama_server() ? "not format a chat as the model expects"
                                               : "drop the roles and the system prompt of a chat")});
}

void supply_chat_format(const ChatFormat& format, TextLayers& layers, nlohmann::json& config,
                        nlohmann::json& parameters) {
  layers.chat_format = format.name;
  if (!format.go_template.empty()) layers.texts.emplace_back("template", format.go_template);
  if (!format.renderer.empty()) config.update({{"renderer", format.renderer}, {"parser", format.parser}});
  if (!format.stops.empty()) parameters.emplace("stop", format.stops);
}

// Ollama puts the system layer before a chat that starts without a system message, as the Jinja template would.
void make_up_for_stand_in(const ChatFormat& format, const Modelfile& modelfile, OllamaRelease release,
                          TextLayers& layers, Notices& notices) {
  if (format.loses_tools) {
    notices.push_back(
        {"ollama-tools-lost", fmt::format("the model's chat template takes tools, but the {} template that {} gets in "
                                          "its place does not; add a TEMPLATE or a RENDERER to the Modelfile",
                                          format.name, release.name())});
  }
  const bool has_own = modelfile.system || std::ranges::count(layers.inherited, "system", &OllamaLayer::kind) > 0 ||
                       std::ranges::count(modelfile.messages, "system", &Modelfile::Message::role) > 0;
  if (has_own || !format.default_prompt.exists) return;
  if (!format.default_prompt.text.empty()) {
    layers.texts.emplace_back("system", format.default_prompt.text);
    return;
  }
  notices.push_back(
      {"ollama-system-prompt-lost", fmt::format("the model's chat template computes a default system prompt, which {} "
                                                "will not send; add a SYSTEM to the Modelfile",
                                                release.name())});
}

// Of the two, Ollama takes the template that can do more, unless a renderer or a parser is named.
void warn_if_jinja_wins(const Metadata& metadata, std::string_view go_template, Notices& notices) {
  const std::string_view jinja = metadata.text("tokenizer.chat_template").value_or("");
  const auto holds = [](std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
  };
  const int of_jinja = int{holds(jinja, "tools") || holds(jinja, "tool_call")} +
                       int{holds(jinja, "<think>") && holds(jinja, "</think>")};
  const int of_go =
      int{holds(go_template, ".Tools")} + int{holds(go_template, ".Thinking")} + int{holds(go_template, ".Suffix")};
  if (of_jinja <= of_go || metadata.architecture() == "gpt-oss") return;
  notices.push_back({"ollama-prefers-jinja",
                     "Ollama prefers the GGUF's Jinja template to a TEMPLATE that lacks its tools or its thinking, "
                     "unless the server runs with OLLAMA_GO_TEMPLATE=1"});
}

}  // namespace

TextLayers compose_text_layers(const Modelfile& modelfile, const WeightPlans& weights, const OllamaStore& store,
                               OllamaRelease release, Notices& notices) {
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
    if (release.uses_llama_server() && !modelfile.renderer && !modelfile.parser) {
      warn_if_jinja_wins(weights.metadata, *modelfile.chat_template, notices);
    }
  } else if (!weights.has_chat_format) {
    // With a parser, Ollama renders the chat itself in any release.
    const bool uses_jinja = release.uses_llama_server() && !modelfile.parser && !config.contains("parser") &&
                            weights.metadata.has("tokenizer.chat_template");
    if (const auto format = uses_jinja ? std::nullopt : recognize_chat_format(weights.metadata)) {
      supply_chat_format(*format, layers, config, parameters);
      make_up_for_stand_in(*format, modelfile, release, layers, notices);
    } else if (!uses_jinja) {
      warn_of_no_chat_format(weights.metadata, release, notices);
    }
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
