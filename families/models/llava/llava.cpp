#include <algorithm>
#include <vector>

#include "families/blocks/activation.h"
#include "families/blocks/siglip_grid.h"
#include "families/registry.h"

namespace togguf::families {

Convert llama, mistral, qwen2, qwen3;
void add_pixtral(const TowerJob& job, const Config& outer, bool merges_patches);

namespace {

// llama.cpp joins the outputs of several blocks in the order in which they run.
std::vector<int32_t> llava_feature_layers(const TowerBuilder& tower, const Config& outer) {
  const Json stated = outer.at("vision_feature_layer");
  const std::vector<Json> items = stated.is_array() ? stated.elements() : std::vector<Json>{stated};
  std::vector<int32_t> layers;
  layers.reserve(items.size());
  for (const Json& item : items) layers.push_back(blocks_before(tower, item));
  if (layers.empty() || std::ranges::adjacent_find(layers, std::ranges::greater_equal()) != layers.end()) {
    throw outer.unsupported("vision_feature_layer", "needs one layer, or several in rising order");
  }
  return layers;
}

// Two layers over SigLIP's patches, as some of its blocks leave them.
void add_llava_siglip(const TowerJob& job, const Config& outer) {
  const TowerBuilder tower(job, "mlp", "vision_tower", kSiglipDefaults);
  require_gelu(tower, outer, "projector_hidden_act");
  tower.require_widening_feed_forward();
  const uint64_t side = tower.set_image_size(tower.config().at("image_size"));
  const std::vector<int32_t> layers = llava_feature_layers(tower, outer);
  tower.set("feature_layer", layers);
  tower.notice("runtime-differs", "llama.cpp pads an image to a square, where the model's processor stretches it");

  add_siglip_grid(tower, side);
  // The model takes its features before this norm, which llama.cpp applies if the file has it.
  std::erase_if(job.projector.tensors, [](const ModelTensor& tensor) { return tensor.name.starts_with("v.post_ln."); });
  const ModuleBuilder projector = tower.sibling("multi_modal_projector");
  const uint64_t width = tower.text_hidden;
  const bool bias = outer.flag("multimodal_projector_bias");
  projector.copy_weight("mm.0", "linear_1", {width, tower.hidden * layers.size()});
  projector.copy_or_zeros("mm.0.bias", "linear_1.bias", {width}, bias);
  projector.copy_weight("mm.2", "linear_2", {width, width});
  projector.copy_or_zeros("mm.2.bias", "linear_2.bias", {width}, bias);
}

}  // namespace

// Any language model, joined to any tower.
void llava(const Checkpoint& source, Model& model) {
  const Config text(source.config().at("text_config"));
  const auto type = text.get<std::string_view>("model_type", "llama");
  if (type == "llama") return llama(source, model);
  if (type == "mistral") return mistral(source, model);
  if (type == "qwen2") return qwen2(source, model);
  if (type == "qwen3") return qwen3(source, model);
  throw text.at("model_type")
      .error(fmt::format("is \"{}\", but togguf takes only llama, mistral, qwen2 and qwen3 in LLaVA", type));
}

void llava_tower(const TowerJob& job) {
  const Config outer(job.source.config(), R"({
      "projector_hidden_act": "gelu", "vision_feature_select_strategy": "default", "vision_feature_layer": -2,
      "multimodal_projector_bias": true})");
  const Config vision(outer.at("vision_config"), R"({"model_type": "clip_vision_model"})");
  const auto type = vision.get<std::string_view>("model_type");
  // It puts the class token last, but numbers the positions and drops a token as if it came first.
  if (type == "clip_vision_model") {
    throw vision.unsupported("model_type",
                             "computes CLIP wrongly, with each patch out of place; the text model converts alone");
  }
  if (type != "siglip_vision_model" && type != "pixtral") {
    throw vision.unsupported("model_type", "has only SigLIP and Pixtral for this family");
  }
  // "default" would leave out the first patch.
  outer.require_text("vision_feature_select_strategy", {"full"});
  if (type == "pixtral") return add_pixtral(job, outer, /*merges_patches=*/false);
  add_llava_siglip(job, outer);
}

const Registration kLlava = {
    Family{.name = "LLaVA, Pixtral",
           .kind = FamilyKind::vision,
           .classes = {"LlavaForConditionalGeneration"},
           .model_types = {"llava"},
           .architectures = {"llama", "qwen2", "qwen3"},
           .convert = llava,
           .towers = Towers{.vision = llava_tower}},
};

}  // namespace togguf::families
