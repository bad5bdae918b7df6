#include "families/blocks/deepseek_experts.h"
#include "families/blocks/latent_attention.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"
#include "families/blocks/sparse_indexer.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// Despite its name, no_rope_layers has a 1 for each layer that turns.
std::vector<bool> large4_turning_layers(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  if (!config.has("no_rope_layers"))
    return periodic_layers(decoder.layer_count(), config.count("no_rope_layer_interval"));
  std::vector<bool> turning;
  for (const Json& item : decoder.per_layer("no_rope_layers")) turning.push_back(item.as<uint32_t>() != 0);
  return turning;
}

// Returns which layers have a latent of their own. The others read the cache of an earlier one.
std::vector<bool> declare_latent_sources(const DecoderBuilder& decoder, const std::vector<bool>& turning) {
  std::vector<bool> own(decoder.layer_count(), true);
  if (!decoder.config().has("kv_source_layers")) return own;
  std::vector<int32_t> sources;
  for (const Json& item : decoder.per_layer("kv_source_layers")) {
    const size_t layer = sources.size();
    const auto source = item.as<uint32_t>();
    if (source > layer || !own[source] || turning[source] != turning[layer]) {
      throw item.error("should be this layer, or an earlier one with a latent of its own and the same use of RoPE");
    }
    own[layer] = source == layer;
    sources.push_back(static_cast<int32_t>(source));
  }
  decoder.set("attention.kv_source_map", sources);
  return own;
}

// Each head's query is multiplied by scale * log(position + 1) + bias.
void add_softmax_scaling(const ModuleBuilder& source, const std::string& name, uint64_t heads) {
  source.copy(name + ".weight", "softmax_scaling.scale", {heads});
  source.copy(name + ".bias", "softmax_scaling.bias", {heads});
}

// What it has beyond DeepSeek's.
void add_large4_indexer(const LayerBuilder& layer, uint64_t heads) {
  const ModuleBuilder source = layer.part("self_attn.indexer");
  source.copy_weight_and_bias("indexer.q_norm", "q_input_norm", {layer.sizes.hidden});
  add_softmax_scaling(source, "indexer.ssmax", heads);
}

}  // namespace

// Latent attention over the tokens that an indexer picks. Some layers have no RoPE, and some share another's latent.
void mistral_large4(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 204800, "hidden_size": 6144, "intermediate_size": 24576, "num_hidden_layers": 72,
    "num_attention_heads": 64, "max_position_embeddings": 1048576, "rms_norm_eps": 1e-5, "rope_theta": 10000,
    "kv_lora_rank": 512, "qk_nope_head_dim": 64, "qk_rope_head_dim": 64, "v_head_dim": 128, "index_topk": 2048,
    "index_head_dim": 128, "index_n_heads": 32, "first_k_dense_replace": 1, "n_routed_experts": 128,
    "n_shared_experts": 1, "num_experts_per_tok": 4, "moe_intermediate_size": 6144, "topk_group": 1,
    "norm_topk_prob": true, "routed_scaling_factor": 1, "no_rope_layer_interval": 4, "final_logit_softcapping": 30,
    "indexer_norm_eps": 1e-6,
    "rope_parameters": {"rope_type": "yarn", "factor": 2048, "original_max_position_embeddings": 512,
                        "attention_factor": 1}})";
  const DecoderBuilder decoder(source, model, "mistral-large4", {.defaults = kDefaults});
  const Config& config = decoder.config();
  config.require_unset("q_lora_rank");
  config.require_flag("norm_topk_prob", true);
  const LatentAttention attention(decoder, {.rope = LatentRope::usual});
  const std::vector<bool> turning = large4_turning_layers(decoder);
  const std::vector<bool> own_latent = declare_latent_sources(decoder, turning);
  decoder.set("attention.rope_pattern", turning);
  read_rope(decoder).parameters.require_number("mscale_all_dim", 0);
  // The model multiplies its frequencies by exp(alpha), and llama.cpp divides them.
  decoder.add("rope_freqs.weight",
              decoder.take("rotary_emb.alpha", {config.count("qk_rope_head_dim") / 2}).times(-1).exp());

  const SparseIndexer indexer(decoder, indexing_layers(decoder));
  require_hadamard_width(decoder);
  decoder.set("attention.layer_norm_epsilon", config.positive("indexer_norm_eps"));
  const DeepSeekExperts experts(decoder, {.gating = Gating::softmax});
  decoder.set("final_logit_softcapping", config.positive("final_logit_softcapping"));
  add_embeddings(decoder, {.head = Head::required});

  for (const LayerBuilder& layer : decoder.layers()) {
    layer.add_norm("attn_norm", "input_layernorm");
    attention.add_to(layer, {.turns = turning[layer.index], .own_latent = own_latent[layer.index]});
    add_softmax_scaling(layer.part("self_attn"), "attn_ssmax", layer.sizes.heads);
    indexer.add_to(layer);
    if (indexer.is_in(layer)) add_large4_indexer(layer, config.count("index_n_heads"));
    layer.add_norm("ffn_norm", "post_attention_layernorm");
    experts.add_to(layer);
  }
  if (const Checkpoint draft = source.under("mtp_dspark"); !draft.empty()) {
    draft.drop_all();
    source.notice("prediction-layers-left-out",
                  "left out the DSpark draft model, which llama.cpp takes as a file apart");
  }
}

ConvertTower pixtral_tower;

const Registration kMistralLarge4 = {
    Family{.name = "Mistral Large 4",
           .kind = FamilyKind::vision,
           .classes = {"MistralLarge4ForConditionalGeneration"},
           .model_types = {"mistral_large4"},
           .architectures = {"mistral-large4"},
           .convert = mistral_large4},
    Architecture{
        .name = "mistral-large4",
        .tensors = {.model = {"output_norm", "output", "rope_freqs"},
                    .layer = {"attn_norm", "attn_q", "attn_ssmax", "attn_k_b", "attn_v_b", "attn_output", "ffn_norm"},
                    .layer_rules = {{.one_of = {"ffn_down", "ffn_down_exps"}}},
                    .usual_blocks = false},
        .towers = {.vision = pixtral_tower}},
};

}  // namespace togguf::families
