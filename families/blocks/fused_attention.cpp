#include "families/blocks/fused_attention.h"

namespace togguf::families {
namespace {

// Of a weight or a bias.
View ordered_by_kind(const View& fused, const Sizes& sizes) {
  const uint64_t queries = sizes.heads / sizes.kv_heads * sizes.head;
  const uint64_t columns = element_count(fused.shape()) / fused.size(0);
  std::vector<View> parts;
  for (const View& part :
       fused.reshape({sizes.kv_heads, queries + 2 * sizes.head, columns}).split(1, {queries, sizes.head, sizes.head})) {
    parts.push_back(part.reshape({sizes.kv_heads * part.size(1), columns}));
  }
  return View::concat(parts).reshape(fused.shape());
}

}  // namespace

void add_fused_attention(const LayerBuilder& layer, const FusedAttentionOptions& options) {
  const Sizes& sizes = layer.sizes;
  const ModuleBuilder attention = layer.part(options.module);
  const uint64_t rows = (sizes.heads + 2 * sizes.kv_heads) * sizes.head;
  const auto add = [&](std::string_view kind, const Shape& shape) {
    const View fused = attention.under(options.fused).take(kind, shape);
    const bool is_ordered = options.order == QkvOrder::by_kind || sizes.kv_heads == 1;
    layer.add(fmt::format("attn_qkv.{}", kind), is_ordered ? fused : ordered_by_kind(fused, sizes));
  };
  add("weight", {rows, sizes.hidden});
  if (options.bias) add("bias", {rows});
  attention.copy_weight("attn_output", options.output, {sizes.hidden, sizes.heads * sizes.head}, options.bias);
  // Older transformers saved the causal mask, its fill value and RoPE's frequencies.
  for (const std::string_view buffer : {"bias", "masked_bias", "rotary_emb.inv_freq"}) attention.drop(buffer);
}

}  // namespace togguf::families
