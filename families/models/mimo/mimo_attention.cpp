#include "families/models/mimo/mimo_attention.h"

#include <array>
#include <variant>
#include <vector>

#include "tensor/merge.h"

namespace togguf::families {
namespace {

constexpr std::string_view kMimoFused = "self_attn.qkv_proj.weight";

// The FP8 releases were cut up for as many GPUs as they have heads of keys, and the blocks of scales start anew in each
// shard. Weights without such blocks do not tell.
uint64_t mimo_shards(const DecoderBuilder& decoder) {
  const LayerBuilder first = decoder.layer(0);
  if (!first.has(kMimoFused)) return 1;
  const View fused = first.take(kMimoFused);
  const uint64_t shards = decoder.sizes.kv_heads;
  const auto* scaled =
      fused.pieces().empty() ? nullptr : std::get_if<ScaledEncoding>(&unmerged(*fused.pieces()[0].source).encoding);
  if (scaled != nullptr && scaled->grid.block_rows > 1 && scaled->grid.block_rows < fused.size(0)) {
    const uint64_t rows = fused.size(0) / shards;
    if (scaled->grid.rows == rows || rows % scaled->grid.block_rows == 0) return shards;
  }
  if (shards > 1) {
    decoder.notice(
        "layout-assumed",
        "qkv_proj is taken to hold all queries, then all keys, then all values. The FP8 release mixes them by "
        "shard, so a copy that was only dequantized gives nonsense; convert the release itself");
  }
  return 1;
}

}  // namespace

MimoAttention::MimoAttention(const DecoderBuilder& decoder)
    : value_width_(decoder.config().count("v_head_dim")),
      own_layers_(decoder.layer_count()),
      shards_(mimo_shards(decoder)) {
  const Config& config = decoder.config();
  config.require_flag("attention_bias", false);
  config.require_number("swa_num_attention_heads", static_cast<double>(decoder.sizes.heads));
  config.require_number("swa_head_dim", static_cast<double>(decoder.sizes.head));
  config.require_number("swa_v_head_dim", static_cast<double>(value_width_));
  decoder.set_count("attention.value_length", value_width_);
  // Only Flash has a default for it.
  const bool is_flash = config.get<std::string_view>("model_type", "mimo_v2_flash") == "mimo_v2_flash";
  if ((is_flash ? config : Config(config.json())).has("attention_value_scale")) {
    decoder.set("attention.value_scale", config.positive("attention_value_scale"));
  }
}

void MimoAttention::add_to(const LayerBuilder& layer) const {
  const Sizes& sizes = layer.sizes;
  const std::array rows = {sizes.heads * sizes.head, sizes.kv_heads * sizes.head, sizes.kv_heads * value_width_};
  std::vector<View> parts;
  if (layer.has(kMimoFused)) {
    const View fused = layer.take(kMimoFused, {rows[0] + rows[1] + rows[2], sizes.hidden});
    if (sizes.kv_heads % shards_ != 0) throw fused.mismatch(fmt::format("its heads do not make {} shards", shards_));
    uint64_t first = 0;
    for (const uint64_t count : rows) {
      for (uint64_t shard = 0; shard < shards_; ++shard) {
        parts.push_back(fused.slice(0, shard * (fused.size(0) / shards_) + first, count / shards_));
      }
      first += count / shards_;
    }
  } else {
    for (size_t i = 0; i < rows.size(); ++i) {
      parts.push_back(layer.take(fmt::format("self_attn.{}_proj.weight", "qkv"[i]), {rows[i], sizes.hidden}));
    }
  }
  // llama.cpp runs a prediction layer only from one tensor.
  if (layer.has(kMimoFused) || layer.index >= own_layers_) {
    layer.add("attn_qkv.weight", View::concat(parts));
  } else {
    for (size_t i = 0; i < parts.size(); ++i) layer.add(fmt::format("attn_{}.weight", "qkv"[i]), parts[i]);
  }
  layer.copy_weight("attn_output", "self_attn.o_proj", {sizes.hidden, sizes.heads * value_width_});
}

}  // namespace togguf::families
