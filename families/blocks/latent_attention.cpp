#include "families/blocks/latent_attention.h"

#include <cmath>

#include "families/blocks/attention.h"
#include "families/blocks/rope.h"

namespace togguf::families {
namespace {

// YaRN's magnitude goes into the softmax scale here. llama.cpp gets that right only if the rotation keeps none of it.
void add_latent_rope(DecoderBuilder decoder, uint64_t rotary, LatentRope kind) {
  if (kind == LatentRope::none) return decoder.set_count("rope.dimension_count", rotary);
  Rope rope = read_rope(decoder);
  // Mistral states the rotary part again, as a fraction of the head.
  if (std::round(rope.fraction * static_cast<double>(decoder.sizes.head)) == static_cast<double>(rotary))
    rope.fraction = 1;
  decoder.sizes.head = rotary;
  if (kind == LatentRope::usual) return add_rope(decoder, rope, {});
  add_rope(decoder, rope, {.own_yarn_magnitude = true, .inexact_yarn = true});
  if (rope.type == "linear" || (rope.type == "yarn" && kind == LatentRope::unscaled)) {
    throw rope.parameters.json().error(fmt::format("is {}, which llama.cpp misreads in this family", rope.type));
  }
  if (rope.type != "yarn") return;
  const auto all_dim = rope.parameters.get("mscale_all_dim", 0.0);
  if (all_dim == 0 || rope.parameters.get("mscale", 0.0) != all_dim) {
    throw rope.parameters.unsupported("mscale_all_dim", "needs it to equal mscale, and not be 0, in this family");
  }
  rope.parameters.require_number("attention_factor", 1);
  decoder.set("rope.scaling.yarn_log_multiplier", static_cast<float>(0.1 * all_dim));
}

// At the sizes of the published Lite models, llama.cpp does not read attention.q_lora_rank.
bool loads_as_lite(const DecoderBuilder& decoder) {
  const uint32_t layers = decoder.layer_count();
  return layers == 26 || layers == 27 || (layers == 48 && decoder.sizes.vocabulary == 128256);
}

}  // namespace

LatentAttention::LatentAttention(const DecoderBuilder& decoder, const LatentOptions& options)
    : query_rank_(options.direct_query ? decoder.config().get<uint32_t>("q_lora_rank", 0)
                                       : decoder.config().count("q_lora_rank")),
      latent_(decoder.config().count("kv_lora_rank")),
      fixed_(decoder.config().count("qk_nope_head_dim")),
      rotary_(decoder.config().get<uint32_t>("qk_rope_head_dim")),
      value_(decoder.config().count("v_head_dim")),
      interleaved_(options.rope == LatentRope::none || decoder.config().get("rope_interleave", true)) {
  decoder.config().require_flag("attention_bias", false);
  if (query_rank_ != 0 && options.lite_sizes && loads_as_lite(decoder)) {
    throw decoder.config().unsupported("q_lora_rank",
                                       fmt::format("cannot load that with {} layers", decoder.layer_count()));
  }
  add_latent_rope(decoder, rotary_, options.rope);
  decoder.set_count("attention.head_count_kv", 1);
  decoder.set_count("attention.key_length", latent_ + rotary_);
  decoder.set_count("attention.value_length", latent_);
  decoder.set_count("attention.key_length_mla", fixed_ + rotary_);
  decoder.set_count("attention.value_length_mla", value_);
  decoder.set_count("attention.q_lora_rank", query_rank_);
  decoder.set_count("attention.kv_lora_rank", latent_);
}

LatentAttention LatentAttention::resized(uint64_t latent, uint64_t fixed, uint64_t value) const {
  LatentAttention other = *this;
  other.latent_ = latent;
  other.fixed_ = fixed;
  other.value_ = value;
  return other;
}

// The rotary rows come last in each head.
View LatentAttention::in_rope_order(const View& weight, uint64_t heads) const {
  if (interleaved_) return weight;
  const uint64_t rows = weight.size(0) / heads;
  std::vector<View> parts;
  for (uint64_t first = 0; first < weight.size(0); first += rows) {
    parts.push_back(weight.slice(0, first, rows - rotary_));
    parts.push_back(interleave_halves(weight.slice(0, first + rows - rotary_, rotary_), 1));
  }
  return View::concat(parts);
}

void LatentAttention::add_to(const LayerBuilder& layer, const LatentLayer& kind) const {
  if (!kind.turns) {
    LatentAttention unturned = *this;
    unturned.fixed_ += rotary_;
    unturned.rotary_ = 0;
    return unturned.add_to(layer, {.own_latent = kind.own_latent});
  }
  const ModuleBuilder source = layer.part(layer.spelling({"self_attn", "attention"}));
  const uint64_t hidden = layer.sizes.hidden;
  const uint64_t heads = layer.sizes.heads;
  const uint64_t query_rows = heads * (fixed_ + rotary_);
  if (query_rank_ == 0) {
    layer.add("attn_q.weight", in_rope_order(source.take("q_proj.weight", {query_rows, hidden}), heads));
  } else {
    source.copy_weight("attn_q_a", "q_a_proj", {query_rank_, hidden});
    source.copy_weight("attn_q_a_norm", "q_a_layernorm", {query_rank_});
    layer.add("attn_q_b.weight", in_rope_order(source.take("q_b_proj.weight", {query_rows, query_rank_}), heads));
  }
  if (kind.own_latent) {
    layer.add("attn_kv_a_mqa.weight",
              in_rope_order(source.take("kv_a_proj_with_mqa.weight", {latent_ + rotary_, hidden}), 1));
    source.copy_weight("attn_kv_a_norm", "kv_a_layernorm", {latent_});
  }

  source.copy_weight("attn_output", source.spelling({"o_proj", "dense"}), {hidden, heads * value_});
  if (source.has("embed_q.weight")) {
    // MLX has split kv_b_proj already, in the same way.
    source.copy_weight("attn_k_b", "embed_q", {heads, latent_, fixed_});
    source.copy_weight("attn_v_b", "unembed_out", {heads, value_, latent_});
    return;
  }
  // [head, key and value, latent]. The key's part is transposed, because it maps the query into the latent space.
  const auto [key, value] = source.take("kv_b_proj.weight", {heads * (fixed_ + value_), latent_})
                                .reshape({heads, fixed_ + value_, latent_})
                                .split(1, {fixed_, value_});
  layer.add("attn_k_b.weight", key.transpose(1, 2));
  layer.add("attn_v_b.weight", value);
}

}  // namespace togguf::families
