#include "families/blocks/attention.h"

namespace togguf::families {

void add_attention(const LayerBuilder& layer, const AttentionOptions& options) {
  const Sizes& sizes = layer.sizes;
  const ModuleBuilder attention = layer.part(options.module);
  for (const char part : options.parts) {
    const uint64_t heads = part == 'q' ? sizes.heads : sizes.kv_heads;
    const uint64_t rows = heads * sizes.head * (part == 'q' && options.gated_query ? 2 : 1);
    const bool normed = options.qk_norm != QkNorm::none && part != 'v';
    const auto scaled = [&](const View& view) {
      return part == 'q' && options.query_scale != 1 ? view.times(options.query_scale) : view;
    };
    const auto add = [&](std::string_view kind, const Shape& shape) {
      View view = attention.take(fmt::format("{}_proj.{}", part, kind), shape);
      if (options.interleave_rope && part != 'v') view = interleave_rotary_part(view, heads, options.rotary);
      layer.add(fmt::format("attn_{}.{}", part, kind), normed ? view : scaled(view));
    };
    add("weight", {rows, sizes.hidden});
    if (options.qkv_bias) add("bias", {rows});
    if (normed) {
      const std::string_view word = part == 'q' ? "query" : "key";
      const View norm =
          layer.take_norm(fmt::format("{}.{}_{}", options.module, options.spelled_out_norms ? word : word.substr(0, 1),
                                      options.norm_suffix),
                          {options.qk_norm == QkNorm::whole ? rows : sizes.head});
      layer.add(fmt::format("attn_{}_norm.weight", part), scaled(norm));
    }
  }
  attention.copy_weight("attn_output", options.output, {sizes.hidden, sizes.heads * sizes.head}, options.output_bias);
}

void add_normed_attention(const LayerBuilder& layer, const AttentionOptions& options) {
  layer.add_norm("attn_norm", "input_layernorm");
  add_attention(layer, options);
  layer.add_norm("ffn_norm", "post_attention_layernorm");
}

View interleave_halves(const View& projection, uint64_t heads) {
  const uint64_t rows = projection.size(0);
  const Shape halves = {heads, 2, rows / heads / 2, element_count(projection.shape()) / rows};
  return projection.reshape(halves).transpose(1, 2).reshape(projection.shape());
}

View interleave_rotary_part(const View& projection, uint64_t heads, uint64_t rotary) {
  const uint64_t head = projection.size(0) / heads;
  if (rotary == 0 || rotary == head) return interleave_halves(projection, heads);
  std::vector<View> parts;
  for (uint64_t first = 0; first < projection.size(0); first += head) {
    parts.push_back(interleave_halves(projection.slice(0, first, rotary), 1));
    parts.push_back(projection.slice(0, first + rotary, head - rotary));
  }
  return View::concat(parts);
}

void require_ungrouped_attention(const DecoderBuilder& decoder) {
  if (decoder.sizes.kv_heads != decoder.sizes.heads) {
    throw decoder.config().unsupported("num_key_value_heads", "needs num_attention_heads for this family");
  }
}

void declare_qkv_clip(const DecoderBuilder& decoder, const Config& settings) {
  decoder.set("attention.clamp_kqv", settings.get("clip_qkv", 0.0) == 0 ? 0.0F : settings.positive("clip_qkv"));
}

void require_square_attention(const DecoderBuilder& decoder) {
  if (decoder.sizes.heads * decoder.sizes.head != decoder.sizes.hidden) {
    throw decoder.config().unsupported("head_dim", "needs hidden_size / num_attention_heads for this family");
  }
}

}  // namespace togguf::families
