#include "families/blocks/hyper_connections.h"

#include <array>
#include <string>

namespace togguf::families {
namespace {

struct StreamWeights {
  uint64_t inputs;
  uint64_t outputs;
  uint64_t kinds;  // of outputs, each with a scale
};

// The tensors are STEMfn, STEMbase and STEMscale. `stems` are DeepSeek's, transformers', Hunyuan's, and what
// transformers makes of Hunyuan's when it saves.
void add_stream_weights(const ModuleBuilder& module, std::string_view name,
                        const std::array<std::string_view, 4>& stems, const StreamWeights& sizes) {
  const auto copy = [&](std::string_view part, const Shape& shape) {
    const auto named = [&](size_t index) { return std::string(stems[index]).append(part); };
    module.copy(fmt::format("{}_{}.weight", name, part), module.spelling({named(0), named(1), named(2), named(3)}),
                shape);
  };
  copy("fn", {sizes.outputs, sizes.inputs});
  copy("base", {sizes.outputs});
  copy("scale", {sizes.kinds});
}

}  // namespace

HyperConnections::HyperConnections(const DecoderBuilder& decoder, StreamMixing mixing)
    : streams_(decoder.config().count("hc_mult")), mixing_(mixing) {
  const Config& config = decoder.config();
  decoder.set_count("hyper_connection.count", streams_);
  decoder.set("hyper_connection.epsilon", config.positive("hc_eps"));
  if (mixing == StreamMixing::sinkhorn) {
    config.require_number("hc_mult", 4);
    decoder.set("hyper_connection.sinkhorn_iterations", config.count("hc_sinkhorn_iters"));
  } else {
    decoder.set("hyper_connection.magnitude", config.positive("hc_magnitude"));
  }
}

void HyperConnections::add_to(const LayerBuilder& layer) const {
  // A weight to read each stream, one to write it, and perhaps one for each pair.
  const bool mixes = mixing_ == StreamMixing::sinkhorn;
  const StreamWeights sizes = {.inputs = streams_ * layer.sizes.hidden,
                               .outputs = streams_ * (mixes ? 2 + streams_ : 2),
                               .kinds = mixes ? 3U : 2U};
  add_stream_weights(layer, "hc_attn", {"hc_attn_", "attn_hc.", "hc_attn_layer.hc_pre.hc_", "hc_pre.hc_attn_layer.hc_"},
                     sizes);
  add_stream_weights(layer, "hc_ffn", {"hc_ffn_", "ffn_hc.", "hc_mlp_layer.hc_pre.hc_", "hc_pre.hc_mlp_layer.hc_"},
                     sizes);
}

void HyperConnections::add_head(const DecoderBuilder& decoder) const {
  add_stream_weights(decoder, "output_hc", {"hc_head_", "hc_head.hc_", "hc_head.hc_head_", "hc_pre.hc_head.hc_head_"},
                     {.inputs = streams_ * decoder.sizes.hidden, .outputs = streams_, .kinds = 1});
}

}  // namespace togguf::families
