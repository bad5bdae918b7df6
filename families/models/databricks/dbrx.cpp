#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/fused_attention.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// The release's own code reads the base from attn_config, and transformers 5 from the top.
void add_dbrx_rope(const DecoderBuilder& decoder, const Config& attention) {
  Rope rope = read_rope(decoder);
  if (attention.has("rope_theta")) {
    const Json& stated = decoder.config().json();
    if (stated.find({"rope_parameters", "rope_theta"}) && rope.base != attention.positive("rope_theta")) {
      throw attention.at("rope_theta")
          .error(fmt::format(
              "differs from the config's other base, {}; set both to the one that the model was trained with",
              rope.base));
    }
    rope.base = attention.positive("rope_theta");
  }
  add_rope(decoder, rope, {});
}

}  // namespace

void dbrx(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults =
      R"({"vocab_size": 32000, "max_position_embeddings": 2048, "fixed_epsilon": 1e-5, "rope_theta": 10000})";
  DecoderBuilder decoder(source, model, "dbrx",
                         {.defaults = kDefaults,
                          .aliases = {{"hidden_size", "d_model"},
                                      {"num_attention_heads", "n_heads"},
                                      {"num_hidden_layers", "n_layers"},
                                      {"max_position_embeddings", "max_seq_len"}},
                          .body = "transformer",
                          .norm = Norm::layer,
                          .epsilon = "fixed_epsilon"});
  const Config attention(decoder.config().at("attn_config"), R"({"kv_n_heads": 1})");
  const Config network(decoder.config().at("ffn_config"), R"({
    "ffn_hidden_size": 3584, "moe_num_experts": 4, "moe_top_k": 1, "moe_normalize_expert_weights": 1})");
  Config(network.find("ffn_act_fn").value_or(Json())).require_text("name", {"silu"});
  if (network.get("moe_normalize_expert_weights", 0.0) != 1) {
    throw network.unsupported("moe_normalize_expert_weights", "supports only 1 for this family");
  }
  const Experts experts = declare_experts(decoder, network, "ffn_hidden_size");
  require_square_attention(decoder);
  decoder.set_feed_forward(experts.width);
  decoder.set_kv_heads(attention.count("kv_n_heads"), attention.at("kv_n_heads"));
  declare_qkv_clip(decoder, attention);
  add_dbrx_rope(decoder, attention);
  add_embeddings(decoder, {.head = Head::required, .embedding = "wte", .final_norm = "norm_f"});

  const uint64_t hidden = decoder.sizes.hidden;
  for (const LayerBuilder& layer : decoder.layers()) {
    layer.add_norm("attn_norm", "norm_attn_norm.norm_1");
    add_fused_attention(
        layer, {.module = "norm_attn_norm.attn", .fused = "Wqkv", .output = "out_proj", .order = QkvOrder::by_kind});
    layer.add_norm("attn_output_norm", "norm_attn_norm.norm_2");
    layer.copy_weight("ffn_gate_inp", "ffn.router.layer", {experts.count, hidden});
    // Each of the three is one matrix, with a row for every neuron of every expert.
    const auto stack = [&](std::string_view name) {
      return layer.under("ffn.experts.mlp")
          .take(name, {experts.count * experts.width, hidden})
          .reshape({experts.count, experts.width, hidden});
    };
    layer.add("ffn_gate_exps.weight", stack("w1"));
    layer.add("ffn_up_exps.weight", stack("v1"));
    layer.add("ffn_down_exps.weight", stack("w2").transpose(1, 2));
  }
}

const Registration kDbrx = {
    Family{.name = "DBRX",
           .kind = FamilyKind::moe,
           .classes = {"DbrxForCausalLM"},
           .model_types = {"dbrx"},
           .architectures = {"dbrx"},
           .convert = dbrx},
    Architecture{.name = "dbrx",
                 .oldest_build = kOldestBuild,
                 .tensors = {.model = {"output_norm", "output"},
                             .layer = {"attn_norm", "attn_qkv", "attn_output", "attn_output_norm"}},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
