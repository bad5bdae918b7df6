#include "families/blocks/prediction_layers.h"

namespace togguf::families {
namespace {

// Returns whether there were any.
bool drop_stored_prediction_layers(const DecoderBuilder& decoder) {
  // Some families keep theirs apart from the model's own.
  std::vector<Checkpoint> places = {decoder.whole_checkpoint().under_any({"mtp", "model.mtp", "model.mtp_layers"})};
  if (places[0].empty()) {
    const std::vector<LayerBuilder> layers = prediction_layers(decoder);
    places.assign(layers.begin(), layers.end());
  }
  for (const Checkpoint& place : places) place.drop_all();
  return !places.empty();
}

void note_prediction_layers_left_out(const Checkpoint& source) {
  source.notice("prediction-layers-left-out",
                "left out the next-token-prediction layers, which llama.cpp does not load from this family's files");
}

}  // namespace

std::vector<LayerBuilder> prediction_layers(const DecoderBuilder& decoder) {
  std::vector<LayerBuilder> layers;
  for (uint32_t i = decoder.layer_count(); i < kMaxLayers; ++i) {
    // MiMo numbers them apart.
    const Checkpoint apart = decoder.under(fmt::format("mtp.layers.{}", layers.size()));
    const LayerBuilder layer = apart.has("eh_proj.weight") ? decoder.layer(i, apart) : decoder.layer(i);
    if (!layer.has("eh_proj.weight")) break;
    layers.push_back(layer);
  }
  note_missing_prediction_layers(decoder, layers.size());
  return layers;
}

void note_missing_prediction_layers(const DecoderBuilder& decoder, size_t stored) {
  const auto declared = decoder.config().find({"num_nextn_predict_layers", "num_mtp_layers", "mtp_num_hidden_layers"});
  if (declared && declared->as<uint32_t>() > stored) {
    decoder.notice(
        "prediction-layers-missing",
        fmt::format(
            "config.json declares {} next-token-prediction layer(s), but the checkpoint has weights for {}; converting "
            "without the rest",
            declared->as<uint32_t>(), stored));
  }
}

void drop_prediction_layers(const DecoderBuilder& decoder) {
  if (drop_stored_prediction_layers(decoder)) note_prediction_layers_left_out(decoder);
}

void drop_prediction_modules(const Checkpoint& source, std::initializer_list<std::string_view> modules) {
  for (const std::string_view module : modules) {
    if (!source.under(module).empty()) note_prediction_layers_left_out(source);
    source.under(module).drop_all();
  }
}

bool keeps_prediction_layers(const DecoderBuilder& decoder) {
  if (decoder.options().prediction_layers) return true;
  if (drop_stored_prediction_layers(decoder)) {
    decoder.notice("prediction-layers-optional",
                   "left out the next-token-prediction layers, with which older builds of llama.cpp would not load "
                   "the file");
  }
  return false;
}

std::vector<LayerBuilder> layers_with_prediction(const DecoderBuilder& decoder, std::string_view final_norm_in_gguf) {
  const uint64_t hidden = decoder.sizes.hidden;
  const Shape vocabulary = {decoder.sizes.vocabulary, hidden};
  std::vector<LayerBuilder> layers = decoder.layers();
  for (const LayerBuilder& layer : prediction_layers(decoder)) {
    layer.copy_weight("nextn.eh_proj", "eh_proj", {hidden, 2 * hidden});
    layer.add_norm("nextn.enorm", "enorm");
    layer.add_norm("nextn.hnorm", "hnorm");
    // Some releases share these three with the model itself.
    if (layer.has("embed_tokens.weight")) layer.copy_weight("nextn.embed_tokens", "embed_tokens", vocabulary);
    const std::string final_norm =
        layer.spelling({"shared_head.norm", "final_layernorm", "transformer.shared_head.norm"});
    if (!layer.under(final_norm).empty()) layer.add_norm(final_norm_in_gguf, final_norm);
    const std::string head = layer.spelling({"shared_head.head", "transformer.shared_head.output"});
    if (!layer.under(head).empty()) layer.copy_weight("nextn.shared_head_head", head, vocabulary);
    layers.push_back(layer);
  }
  decoder.set_count("block_count", layers.size());
  decoder.set_count("nextn_predict_layers", layers.size() - decoder.layer_count());
  return layers;
}

}  // namespace togguf::families
