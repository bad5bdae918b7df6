#include <algorithm>

#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/mamba2.h"
#include "families/blocks/prediction_layers.h"
#include "families/registry.h"

namespace togguf::families {

ConvertTower nemotron_vl_tower;

namespace {

// A letter for each layer: M for Mamba-2, * for attention, - for a feed-forward network and E for experts.
std::string nemotron_pattern(const Json& config) {
  constexpr std::pair<std::string_view, char> kLetters[] = {{"mamba", 'M'},     {"linear_attention", 'M'},
                                                            {"attention", '*'}, {"full_attention", '*'},
                                                            {"mlp", '-'},       {"moe", 'E'}};
  const Json stated = config.at({"block_configs", "layers_block_type", "layer_types", "hybrid_override_pattern"});
  std::string pattern = stated.is_string() ? stated.as<std::string>() : "";
  for (const Json& item : stated.is_string() ? std::vector<Json>() : stated.elements()) {
    const auto* found =
        std::ranges::find(kLetters, (item.is_object() ? item.at("block_type") : item).as<std::string_view>(),
                          &std::pair<std::string_view, char>::first);
    pattern += found == std::end(kLetters) ? '?' : found->second;
  }
  if (pattern.empty() || pattern.find_first_not_of("M*-E") != std::string::npos) {
    throw stated.error("should list Mamba, attention, MLP and MoE layers");
  }
  if (pattern.find('-') != std::string::npos && pattern.find('E') != std::string::npos) {
    throw stated.error("has both MLP and MoE layers, which llama.cpp cannot mix");
  }
  if (pattern.size() > kMaxLayers) throw stated.error(fmt::format("has more than llama.cpp's {} layers", kMaxLayers));
  return pattern;
}

// Puzzle's layers each state how wide their experts are and how many they use. Only the newer llama.cpp reads lists.
std::vector<Experts> declare_puzzle_experts(const DecoderBuilder& decoder) {
  std::vector<Experts> by_layer;
  std::vector<int32_t> used;
  std::vector<int32_t> widths;
  std::optional<Experts> last;
  for (const Json& block : decoder.per_layer("block_configs")) {
    by_layer.emplace_back();
    if (block.get<std::string_view>("block_type") != "moe") continue;
    const Experts experts =
        declare_experts(decoder, Config(block, decoder.config().json().dump()), "moe_intermediate_size");
    if (last && experts.count != last->count) throw block.error("has another number of experts, but llama.cpp has one");
    declare_routing(decoder, experts, Gating::sigmoid);
    last = by_layer.back() = experts;
  }
  for (const Experts& experts : by_layer) {
    used.push_back(static_cast<int32_t>(experts.count == 0 ? last.value().used : experts.used));
    widths.push_back(static_cast<int32_t>(experts.width));
  }
  decoder.set("expert_used_count", used);
  decoder.set("expert_feed_forward_length", widths);
  decoder.set("feed_forward_length", widths);
  return by_layer;
}

// For each layer.
std::vector<Experts> declare_nemotron_experts(const DecoderBuilder& decoder, const std::vector<bool>& sparse) {
  const Config& config = decoder.config();
  config.require_flag("mlp_bias", false);
  decoder.set("expert_shared_count", config.count("n_shared_experts"));
  decoder.set("expert_shared_feed_forward_length", config.count("moe_shared_expert_intermediate_size"));
  if (config.has("moe_latent_size")) decoder.set("moe_latent_size", config.count("moe_latent_size"));
  if (config.has("block_configs")) return declare_puzzle_experts(decoder);
  const Experts experts = declare_experts(decoder);
  declare_routing(decoder, experts, Gating::sigmoid);
  decoder.set_by_layer("feed_forward_length", sparse, experts.width, 0);
  return std::vector<Experts>(sparse.size(), experts);
}

void add_nemotron_experts(LayerBuilder layer, const Config& config, const Experts& experts) {
  const uint64_t hidden = layer.sizes.hidden;
  layer.copy_weight("ffn_gate_inp", "mixer.gate", {experts.count, hidden});
  layer.copy("exp_probs_b.bias", "mixer.gate.e_score_correction_bias", {experts.count});
  add_feed_forward(layer, {.module = "mixer.shared_experts",
                           .names = kUngatedProjections,
                           .width = config.count("moe_shared_expert_intermediate_size"),
                           .suffix = "_shexp"});
  // The routed experts may work in a narrower space.
  if (config.has("moe_latent_size")) {
    layer.sizes.hidden = config.count("moe_latent_size");
    layer.copy_weight("ffn_latent_down", "mixer.fc1_latent_proj", {layer.sizes.hidden, hidden});
    layer.copy_weight("ffn_latent_up", "mixer.fc2_latent_proj", {hidden, layer.sizes.hidden});
  }
  add_experts(layer, experts, {.module = "mixer", .router = "", .names = kUngatedProjections});
}

Architecture nemotron_h_record(std::string_view name) {
  return {.name = name,
          .oldest_build = kOldestBuild,
          .tensors = {.layer = {"attn_norm"},
                      .layer_rules = {{.one_of = {"attn_output", "ssm_out", "ffn_down", "ffn_down_exps"}},
                                      {.given = "ssm_out", .one_of = {"ssm_in"}},
                                      {.given = "ssm_out", .one_of = {"ssm_d"}}},
                      .gated_feed_forward = false},
          .towers = {.vision = nemotron_vl_tower,
                     .vision_modules = {"mlp1"},
                     .audio_modules = {"sound_encoder", "sound_projection"}},
          .lora = LoraLimits{},
          .ollama = {.engine = OllamaEngine::own}};
}

}  // namespace

// Each layer is one norm and one mixer. llama.cpp tells the kinds apart by which of two counts are 0.
void nemotron_h(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 131072, "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 4096,
    "layer_norm_epsilon": 1e-5, "mamba_num_heads": 128, "mamba_head_dim": 64, "n_groups": 8, "ssm_state_size": 128,
    "conv_kernel": 4, "use_conv_bias": true, "n_routed_experts": 8, "n_shared_experts": 1, "num_experts_per_tok": 2,
    "norm_topk_prob": true, "routed_scaling_factor": 1, "topk_group": 1})";
  const std::string pattern = nemotron_pattern(source.text_config());
  const bool sparse = pattern.find('E') != std::string::npos;
  DecoderBuilder decoder(source, model, sparse ? "nemotron_h_moe" : "nemotron_h",
                         {.defaults = kDefaults,
                          .epsilon = "layer_norm_epsilon",
                          .activation = Activation::unchecked,
                          .layer_count = pattern.size()});
  const Config& config = decoder.config();
  config.require_text("mlp_hidden_act", {"relu2"});
  // Every norm is an RMS norm, but newer builds of llama.cpp demand this key too.
  decoder.set("attention.layer_norm_epsilon", config.positive("layer_norm_epsilon"));
  if (const auto head = config.find({"head_dim", "attention_head_dim"})) decoder.sizes.head = as_count(*head);
  decoder.set_count("attention.key_length", decoder.sizes.head);
  decoder.set_count("attention.value_length", decoder.sizes.head);
  config.require_text("mamba_hidden_act", {"silu", "swish"});
  config.require_flag("use_bias", false);
  const Mamba2 mamba(decoder, uint64_t{config.count("mamba_num_heads")} * config.count("mamba_head_dim"));

  const auto layers_of = [&pattern](char kind) {
    std::vector<bool> marked;
    for (const char letter : pattern) marked.push_back(letter == kind);
    return marked;
  };
  decoder.set_by_layer("attention.head_count_kv", layers_of('*'), decoder.sizes.kv_heads, 0);
  decoder.set_by_layer("feed_forward_length", layers_of('-'), decoder.sizes.feed_forward, 0);
  const std::vector<Experts> experts =
      sparse ? declare_nemotron_experts(decoder, layers_of('E')) : std::vector<Experts>();
  add_embeddings(decoder, {.embedding = "embeddings", .final_norm = "norm_f"});

  const bool bias = config.flag("attention_bias");
  // There is no RoPE, so the order within a head is free. This one is that of llama.cpp's converter.
  const AttentionOptions attention = {
      .interleave_rope = true, .qkv_bias = bias, .output_bias = bias, .module = "mixer"};
  for (const LayerBuilder& layer : decoder.layers()) {
    const char kind = pattern[layer.index];
    layer.add_norm("attn_norm", "norm");
    if (kind == 'M') mamba.add_to(layer, "mixer");
    if (kind == '*') add_attention(layer, attention);
    if (kind == '-')
      add_feed_forward(layer, {.module = "mixer", .names = kUngatedProjections, .bias = config.flag("mlp_bias")});
    if (kind == 'E') add_nemotron_experts(layer, config, experts[layer.index]);
  }
  drop_prediction_layers(decoder);
}

const Registration kNemotronH = {
    Family{.name = "Nemotron-H, dense too",
           .kind = FamilyKind::moe,
           .classes = {"NemotronHForCausalLM"},
           .model_types = {"nemotron_h"},
           .architectures = {"nemotron_h_moe", "nemotron_h"},
           .convert = nemotron_h},
    Family{.name = "Nemotron-H Puzzle",
           .kind = FamilyKind::moe,
           .classes = {"NemotronHPuzzleForCausalLM"},
           .model_types = {"nemotron_h_puzzle"},
           .architectures = {"nemotron_h_moe"},
           .convert = nemotron_h,
           .uncompared = {"NemotronHPuzzleForCausalLM"},
           .oldest_build = kTargetBuild},
    Family{.name = "Nemotron Nano VL",
           .kind = FamilyKind::vision,
           .classes = {"NemotronH_Nano_VL_V2"},
           .model_types = {"NemotronH_Nano_VL_V2"},
           .architectures = {"nemotron_h", "nemotron_h_moe"},
           .convert = nemotron_h,
           .uncompared = {"NemotronH_Nano_VL_V2"}},
    nemotron_h_record("nemotron_h"),
    nemotron_h_record("nemotron_h_moe"),
};

}  // namespace togguf::families
