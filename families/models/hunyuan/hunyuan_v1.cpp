#include <cmath>

#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// All but the feed-forward networks.
DecoderBuilder hunyuan_v1(const Checkpoint& source, Model& model, std::string_view architecture) {
  constexpr std::string_view kDefaults =
      R"({"vocab_size": 290943, "max_position_embeddings": 2048, "rms_norm_eps": 1e-5, "rope_theta": 10000})";
  DecoderBuilder decoder(source, model, architecture,
                         {.defaults = kDefaults, .aliases = {{"head_dim", "attention_head_dim"}}});
  const Config& config = decoder.config();
  for (const std::string_view key : {"attention_bias", "mlp_bias", "use_cla", "use_mla"})
    config.require_flag(key, false);
  config.require_flag("use_qk_norm", true);
  // With alpha, the scaling is only another base.
  Rope rope = read_rope(decoder);
  if (rope.type == "dynamic" && rope.parameters.get("alpha", 0.0) != 0 && decoder.sizes.head > 2) {
    const auto head = static_cast<double>(decoder.sizes.head);
    rope.base *= static_cast<float>(std::pow(double{rope.parameters.positive("alpha")}, head / (head - 2)));
  }
  add_rope(decoder, rope, {});
  add_embeddings(decoder);
  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.qk_norm = QkNorm::per_head, .norm_suffix = "layernorm", .spelled_out_norms = true});
  }
  return decoder;
}

// The releases state such a count for each layer.
uint32_t count_of_every_layer(const DecoderBuilder& decoder, std::string_view key, uint64_t otherwise) {
  const std::optional<Json> stated = decoder.config().find(key);
  if (!stated || !stated->is_array()) return stated ? as_count(*stated) : otherwise;
  const std::vector<Json> items = decoder.per_layer(key);
  for (const Json& item : items) {
    if (as_count(item) != as_count(items[0])) throw decoder.config().unsupported(key, "needs the same in every layer");
  }
  return as_count(items[0]);
}

}  // namespace

void hunyuan_dense(const Checkpoint& source, Model& model) {
  for (const LayerBuilder& layer : hunyuan_v1(source, model, "hunyuan-dense").layers()) add_feed_forward(layer);
}

void hunyuan_moe(const Checkpoint& source, Model& model) {
  DecoderBuilder decoder = hunyuan_v1(source, model, "hunyuan-moe");
  const Config& config = decoder.config();
  config.require_flag("use_mixed_mlp_moe", true);
  config.require_number("moe_layer_num_skipped", 0);
  const uint64_t dense_width = config.count("intermediate_size");
  const Experts experts = {
      .count = count_of_every_layer(decoder, config.spelling({"num_experts", "num_local_experts"}), 1),
      .used = count_of_every_layer(decoder, "moe_topk", 1),
      .width = count_of_every_layer(decoder, "moe_intermediate_size", dense_width)};
  if (experts.count > kMaxExperts || experts.used > experts.count) {
    throw config.unsupported("num_experts", fmt::format("needs from moe_topk to {}", kMaxExperts));
  }
  const uint64_t shared_width = dense_width * count_of_every_layer(decoder, "num_shared_expert", 1);
  decoder.set_count("expert_count", experts.count);
  decoder.set_count("expert_used_count", experts.used);
  decoder.set_count("expert_feed_forward_length", experts.width);
  decoder.set_count("expert_shared_feed_forward_length", shared_width);
  decoder.set_feed_forward(experts.width);  // which is where llama.cpp looks for the experts' width
  for (const LayerBuilder& layer : decoder.layers()) {
    add_experts(layer, experts, {.router = "gate.wg"});
    add_feed_forward(layer, {.module = "mlp.shared_mlp", .width = shared_width, .suffix = "_shexp"});
  }
}

const Registration kHunyuanDense = {
    Family{.name = "Hunyuan, dense",
           .classes = {"HunYuanDenseV1ForCausalLM"},
           .model_types = {"hunyuan_v1_dense"},
           .architectures = {"hunyuan-dense"},
           .convert = hunyuan_dense},
    Architecture{.name = "hunyuan-dense",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "attn_k_norm", "ffn_norm"}},
                 .tokenizer = {.rules_names = {{.usual = "deepseek-v3", .own = "hunyuan-dense"}}},
                 .lora = LoraLimits{}},
};

const Registration kHunyuanMoe = {
    Family{.name = "Hunyuan A13B",
           .kind = FamilyKind::moe,
           .classes = {"HunYuanMoEV1ForCausalLM"},
           .model_types = {"hunyuan_v1_moe"},
           .architectures = {"hunyuan-moe"},
           .convert = hunyuan_moe},
    Architecture{.name = "hunyuan-moe",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "attn_k_norm", "ffn_norm"}},
                 .tokenizer = {.rules_names = {{.usual = "qwen2", .own = "hunyuan"}}},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
