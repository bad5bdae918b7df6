#include "families/models/granite/granite4_vision.h"

#include <algorithm>

#include "families/blocks/module.h"
#include "families/config.h"
#include "families/registry.h"

namespace togguf::families {

std::vector<GraniteStream> granite_streams(const Checkpoint& source) {
  const Config config(source.config(), R"({"spatial_vision_layer": -1})");
  const uint32_t layer_count = Config(source.text_config()).count("num_hidden_layers");
  config.require_flag("use_spatial_sampling", true);
  std::vector<GraniteStream> streams;
  const auto add = [&](std::string module, Json state, int32_t offset, const Json& target) {
    const auto layer = target.as<uint32_t>();
    if (layer >= layer_count || std::ranges::count(streams, layer, &GraniteStream::layer) > 0) {
      throw target.error(
          fmt::format("is {}, but should be one of the {} layers that no other projector has", layer, layer_count));
    }
    streams.push_back({.module = std::move(module), .source = std::move(state), .offset = offset, .layer = layer});
  };
  for (const Json& item : config.at("deepstack_layer_map").elements()) {
    const std::vector<Json> pair = item.elements();
    if (pair.size() != 2) throw item.error("should hold a layer of the tower and one of the language model");
    add(fmt::format("layerwise_projectors.{}", streams.size()), pair[0], -1, pair[1]);
  }
  // transformers takes null for the default here.
  const Json targets =
      config.find("spatial_target_layers").value_or(Json::parse("[12, 15, 18, 21]", config.json().file()));
  if (targets.size() > 4) throw targets.error("should have at most 4 items");
  int32_t offset = 0;
  for (const Json& target : targets.elements()) {
    add(fmt::format("spatial_projectors.{}", offset), config.at("spatial_vision_layer"), offset, target);
    ++offset;
  }
  std::ranges::sort(streams, {}, &GraniteStream::layer);
  // With one alone, llama.cpp would multiply an image by embedding_multiplier.
  if (streams.size() < 2 || streams.front().layer != 0) {
    throw config.unsupported("deepstack_layer_map", "needs a projector at layer 0, and one at a later layer");
  }
  return streams;
}

Convert granite, granite_hybrid;

void granite4_vision(const Checkpoint& source, Model& model) {
  const Config text(source.config().at("text_config"));
  text.require_text("model_type", {"granite", "granite4_vision_text", "granitemoehybrid"});
  const bool hybrid = text.get<std::string_view>("model_type", "") == "granitemoehybrid";
  (hybrid ? granite_hybrid : granite)(source, model);
  if (model.metadata.architecture() != "granite") {
    throw text.unsupported("model_type", "adds images to its layers only if it has no experts and no Mamba layers");
  }
  const std::vector<GraniteStream> streams = granite_streams(source);
  std::vector<int32_t> by_layer(text.count("num_hidden_layers"), -1);
  for (size_t i = 1; i < streams.size(); ++i) by_layer[streams[i].layer] = static_cast<int32_t>(i);
  ModuleBuilder(source, model).set("deepstack_mapping", by_layer);
}

ConvertTower granite4_vision_tower;

const Registration kGranite4Vision = {
    Family{.name = "Granite 4 Vision",
           .kind = FamilyKind::vision,
           .classes = {"Granite4VisionForConditionalGeneration"},
           .model_types = {"granite4_vision"},
           .architectures = {"granite"},
           .convert = granite4_vision,
           .towers = Towers{.vision = granite4_vision_tower,
                            .vision_modules = {"layerwise_projectors", "spatial_projectors", "image_newline"}}},
};

}  // namespace togguf::families
