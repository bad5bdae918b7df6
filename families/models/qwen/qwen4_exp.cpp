#include "families/blocks/delta_net.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/qwen_experts.h"
#include "families/blocks/qwen_prediction.h"
#include "families/blocks/rope.h"
#include "families/models/qwen/ngram_embedding.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// The model has several residual streams. A mixer stands where others have a norm, and makes one input of them.
struct StreamMixers {
  uint64_t streams;
  uint64_t rank;
  uint64_t width;  // of all streams together

  void add(const ModuleBuilder& source, std::string_view name) const {
    source.add(fmt::format("{}_norm.weight", name), source.take("hc_norm.weight", {width}).plus(1));
    source.copy_weight(fmt::format("{}_down", name), "input_mix_weight_down", {rank, width});
    source.copy_weight(fmt::format("{}_up", name), "input_mix_weight_up", {width, rank});
  }

  // For a mixer whose block writes back to the streams.
  void add_with_injection(const ModuleBuilder& source, std::string_view name) const {
    add(source, name);
    source.copy_weight(fmt::format("{}_inject", name), "block_inject_weight", {streams, width});
  }
};

// llama.cpp has one matrix over the embedding and a stream together, where the model adds the results of two. Each of
// its rows is then joined from two tensors, and such rows cannot be quantized.
void add_qwen4_prediction_ends(const LayerBuilder& shared, const StreamMixers& mixers) {
  const uint64_t hidden = shared.sizes.hidden;
  const View embedding = shared.take("fc_embedding.weight", {hidden, hidden});
  const View stream = shared.take("fc_hidden.weight", {hidden, hidden});
  std::vector<View> rows;
  rows.reserve(hidden);
  for (uint64_t row = 0; row < hidden; ++row) {
    rows.push_back(View::concat({embedding.select(0, row), stream.select(0, row)}));
  }
  shared.add("nextn.eh_proj.weight", View::stack(rows), TensorType::BF16);
  shared.add_norm("nextn.enorm", "pre_fc_norm_embedding");
  shared.add_norm("nextn.hnorm", "pre_fc_norm_hidden", {mixers.width});
  mixers.add(shared.part("hyper_connection_mixer"), "nextn.hc_head");
}

// It picks the groups of tokens that a layer attends to, by the mean of each group's keys.
void add_pooling_indexer(const LayerBuilder& layer, uint64_t heads, uint64_t width) {
  const auto [query, key] =
      layer.take("self_attn.indexer.index_qk_proj.weight", {(heads + 1) * width, layer.sizes.hidden})
          .split(0, {heads * width, width});
  layer.add("indexer.q_proj.weight", query);
  layer.add("indexer.k_proj.weight", key);
  layer.add_norm("indexer.q_norm", "self_attn.indexer.q_layernorm", {width});
  layer.add_norm("indexer.k_norm", "self_attn.indexer.k_layernorm", {width});
}

// Writes the indexer's keys but for the layers that have one, and returns how many tokens make a group.
uint32_t declare_pooling_indexer(const DecoderBuilder& decoder, const Rope& rope) {
  const Config& config = decoder.config();
  const uint32_t group = config.count("indexer_compress_ratio");
  config.require_number("indexer_kv_heads", 1);
  if (group == 1 || config.count("indexer_budget") % group != 0) {
    throw config.unsupported("indexer_compress_ratio", "needs a divisor of indexer_budget above 1");
  }
  if (config.count("indexer_head_dim") <
      static_cast<uint64_t>(rope.fraction * static_cast<double>(decoder.sizes.head))) {
    throw config.at("indexer_head_dim").error("is less than the rotary dimensions");
  }
  decoder.set("attention.indexer.head_count", config.count("indexer_n_heads"));
  decoder.set("attention.indexer.key_length", config.count("indexer_head_dim"));
  decoder.set("attention.indexer.top_k", config.count("indexer_budget"));
  return group;
}

}  // namespace

void qwen4_exp(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 248320, "hidden_size": 2048, "num_hidden_layers": 40, "num_attention_heads": 16,
    "num_key_value_heads": 2, "head_dim": 256, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
    "rope_theta": 10000, "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128, "linear_value_head_dim": 128,
    "linear_num_key_heads": 16, "linear_num_value_heads": 32, "num_experts": 512, "num_experts_per_tok": 10,
    "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512, "hc_count": 4, "hc_lowrank": 320,
    "ple_conv_kernel_size": 4, "ngram_size": 3, "heads_per_ngram": 8, "split_ngram_parts": 512})";
  const DecoderBuilder decoder(source, model, "qwen4exp", {.defaults = kDefaults, .norm_offset = 1});
  const Config& config = decoder.config();
  const DeltaNet tokens(decoder, DeltaNet::Layout::separate,
                        {.sigmoid_gate = true,
                         .attention_type = indexed_layer_type(config, {"full_attention", "qwen_sparse_attention"})});
  const Experts experts = declare_qwen_experts(decoder, ExpertWeights::normalized);
  const uint64_t shared_width = declare_shared_expert(decoder);
  const uint32_t group =
      declare_pooling_indexer(decoder, add_multimodal_rope(decoder, {.partial = true}, {11, 11, 10}));

  const uint64_t streams = config.count("hc_count");
  if (streams == 1) throw config.at("hc_count").error("should be more than 1");
  const StreamMixers mixers = {streams, config.count("hc_lowrank"), streams * decoder.sizes.hidden};
  decoder.set_count("hyper_connection.count", mixers.streams);
  decoder.set_count("hyper_connection.low_rank", mixers.rank);

  add_embeddings(decoder, {.final_norm = ""});
  mixers.add(decoder.part("hyper_connection_mixer"), "output_hc");
  add_ngram_embedding(decoder, tokens, streams);

  std::vector<bool> attending;
  for (const LayerBuilder& layer : layers_with_qwen_prediction(
           decoder, [&](const LayerBuilder& shared) { add_qwen4_prediction_ends(shared, mixers); })) {
    mixers.add_with_injection(layer.part("attn_hyper_connection"), "hc_attn");
    tokens.add_without_norms(layer);
    attending.push_back(!tokens.is_linear(layer.index));
    if (attending.back()) add_pooling_indexer(layer, config.count("indexer_n_heads"), config.count("indexer_head_dim"));
    mixers.add_with_injection(layer.part("mlp_hyper_connection"), "hc_ffn");
    add_experts(layer, experts);
    add_gated_shared_expert(layer, shared_width);
  }
  decoder.set_by_layer("attention.compress_ratios", attending, group, 0);
}

ConvertTower qwen3_vl_tower;

const Registration kQwen4Exp = {
    Family{.name = "Qwen3.8-Flash",
           .kind = FamilyKind::moe,
           .classes = {"Qwen4ExpForCausalLM", "Qwen4ExpForConditionalGeneration"},
           .model_types = {"qwen4_exp_text", "qwen4_exp"},
           .architectures = {"qwen4exp"},
           .convert = qwen4_exp},
    // llama.cpp's converter joins some of the matrices that read one input.
    Architecture{.name = "qwen4exp",
                 .tensors = {.model = {"output_hc_norm", "output_hc_down", "output_hc_up"},
                             .layer = {"hc_attn_norm", "hc_attn_up", "hc_ffn_norm", "hc_ffn_up"},
                             .layer_rules = {{.one_of = {"attn_output", "ssm_out"}},
                                             {.one_of = {"hc_attn_down", "hc_attn_down_inject"}},
                                             {.one_of = {"hc_ffn_down", "hc_ffn_down_inject"}},
                                             {.given = "attn_output", .one_of = {"indexer.k_proj"}}},
                             .gated_query = true},
                 .towers = {.vision = qwen3_vl_tower}},
};

}  // namespace togguf::families
