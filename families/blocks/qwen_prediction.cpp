#include "families/blocks/qwen_prediction.h"

#include "families/blocks/prediction_layers.h"

namespace togguf::families {

void add_qwen_prediction_ends(const LayerBuilder& shared) {
  shared.copy_weight("nextn.eh_proj", "fc", {shared.sizes.hidden, 2 * shared.sizes.hidden});
  shared.add_norm("nextn.enorm", "pre_fc_norm_embedding");
  shared.add_norm("nextn.hnorm", "pre_fc_norm_hidden");
  shared.add_norm("nextn.shared_head_norm", "norm");
}

std::vector<LayerBuilder> layers_with_qwen_prediction(const DecoderBuilder& decoder,
                                                      const AddPredictionEnds& add_ends) {
  std::vector<LayerBuilder> layers = decoder.layers();
  const Checkpoint mtp = decoder.whole_checkpoint().under("mtp");
  const auto stored = [&] { return layers.size() - decoder.layer_count(); };
  while (layers.size() < kMaxLayers) {
    const Checkpoint block = mtp.under(fmt::format("layers.{}", stored()));
    if (block.empty()) break;
    add_ends(decoder.layer(layers.size(), mtp));
    layers.push_back(decoder.layer(layers.size(), block));
  }
  note_missing_prediction_layers(decoder, stored());
  decoder.set_count("block_count", layers.size());
  decoder.set_count("nextn_predict_layers", stored());
  return layers;
}

}  // namespace togguf::families
