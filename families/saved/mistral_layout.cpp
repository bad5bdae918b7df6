#include "families/saved/mistral_layout.h"

#include <algorithm>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/text.h"
#include "families/blocks/module.h"
#include "families/config.h"
#include "io/checkpoint/text_config.h"
#include "io/os/file.h"
#include "io/store/json_file.h"

namespace togguf::families {
namespace {

// What Mistral and transformers call the same thing.
struct MistralSpelling {
  std::string_view mistral;
  std::string_view transformers;
};

constexpr MistralSpelling kMistralTextKeys[] = {{"dim", "hidden_size"},
                                                {"n_layers", "num_hidden_layers"},
                                                {"hidden_dim", "intermediate_size"},
                                                {"n_heads", "num_attention_heads"},
                                                {"n_kv_heads", "num_key_value_heads"},
                                                {"norm_eps", "rms_norm_eps"},
                                                {"vocab_size", "vocab_size"}};
constexpr MistralSpelling kMistralExpertKeys[] = {{"num_experts", "n_routed_experts"},
                                                  {"num_experts_per_tok", "num_experts_per_tok"},
                                                  {"expert_hidden_dim", "moe_intermediate_size"},
                                                  {"first_k_dense_replace", "first_k_dense_replace"},
                                                  {"num_shared_experts", "n_shared_experts"},
                                                  {"routed_scale", "routed_scaling_factor"},
                                                  {"route_every_n", "moe_layer_freq"},
                                                  {"num_expert_groups", "n_group"},
                                                  {"num_expert_groups_per_tok", "topk_group"}};
constexpr MistralSpelling kMistralYarnKeys[] = {{"factor", "factor"}, {"beta", "beta_fast"}, {"alpha", "beta_slow"}};

// Each stands for whole parts of a name, between dots.
constexpr MistralSpelling kMistralTextParts[] = {{"tok_embeddings", "embed_tokens"},
                                                 {"attention_norm", "input_layernorm"},
                                                 {"ffn_norm", "post_attention_layernorm"},
                                                 {"attention", "self_attn"},
                                                 {"feed_forward", "mlp"},
                                                 {"gate", "mlp.gate"},
                                                 {"experts", "mlp.experts"},
                                                 {"shared_experts", "mlp.shared_experts"},
                                                 {"wq_a", "q_a_proj"},
                                                 {"wq_b", "q_b_proj"},
                                                 {"q_a_norm", "q_a_layernorm"},
                                                 {"wkv_a_with_mqa", "kv_a_proj_with_mqa"},
                                                 {"kv_a_norm", "kv_a_layernorm"},
                                                 {"wkv_b", "kv_b_proj"},
                                                 {"lerope", "rotary_emb"}};
constexpr MistralSpelling kMistralSoftmaxParts[] = {
    {"ssmax_scaling", "softmax_scaling"}, {"s", "scale"}, {"b", "bias"}};
constexpr MistralSpelling kMistralMatrixParts[] = {{"wq", "q_proj"},  {"wk", "k_proj"},     {"wv", "v_proj"},
                                                   {"wo", "o_proj"},  {"w1", "gate_proj"},  {"w2", "down_proj"},
                                                   {"w3", "up_proj"}, {"w_in", "linear_1"}, {"w_out", "linear_2"}};
// These stand first in a name. Any other first part belongs to the language model.
constexpr MistralSpelling kMistralModules[] = {{"output", "lm_head"},
                                               {"vision_encoder", "vision_tower"},
                                               {"vision_language_adapter", "multi_modal_projector"},
                                               {"patch_merger", "multi_modal_projector.patch_merger"},
                                               {"pre_mm_projector_norm", "multi_modal_projector.norm"},
                                               {"mtp_dspark", "mtp_dspark"}};

class ConfigText {
 public:
  // `value` is JSON.
  void set(std::string_view key, std::string_view value) { members_.push_back(fmt::format("\"{}\": {}", key, value)); }
  void set_text(std::string_view key, std::string_view text) { set(key, fmt::format("\"{}\"", text)); }
  void copy(const Json& from, std::string_view key) { set(key, from.at(key).dump()); }
  void copy_if_present(const Json& from, std::string_view key, std::string_view as) {
    if (from.has(key)) set(as, from.at(key).dump());
  }
  std::string object() const { return "{" + join(members_) + "}"; }

 private:
  std::vector<std::string> members_;
};

bool has_latent_attention(const Json& params) { return params.has("kv_lora_rank"); }

bool is_mistral_large4(const Json& params) { return params.has("dsa"); }

// Turns words such as "rope,nope", which repeat over the layers, into a JSON list of their meanings.
std::string repeated_over_layers(const Json& params, const Json& words,
                                 std::initializer_list<MistralSpelling> meanings) {
  std::vector<std::string> pattern;
  for (const std::string& word : split(words.as<std::string_view>(), ',')) {
    const auto* const found = std::ranges::find(meanings, word, &MistralSpelling::mistral);
    if (found == meanings.end()) throw words.error("holds a word that togguf does not know");
    pattern.emplace_back(found->transformers);
  }
  if (pattern.empty()) throw words.error("is empty");
  std::vector<std::string> items(Config(params).count_up_to({"n_layers"}, kMaxLayers));
  for (size_t i = 0; i < items.size(); ++i) items[i] = pattern[i % pattern.size()];
  return "[" + join(items) + "]";
}

void translate_large4_attention(const Json& params, ConfigText& text) {
  const Config whole(params, R"({"nope": "rope"})");
  const Config indexer(params.at("dsa"), R"({"sharing": "full", "match_nope": false})");
  whole.require_unset("llama_4_scaling");
  whole.require_unset("ragged_attention");
  indexer.require_flag("match_nope", true);
  if (indexer.get<int32_t>("rope_head_dim", -1) != -1) {
    indexer.require_number("rope_head_dim", whole.count("qk_rope_head_dim"));
  }
  text.set("index_topk", indexer.at("topk").dump());
  text.set("index_n_heads", indexer.at("n_heads").dump());
  text.set("index_head_dim", indexer.at("head_dim").dump());
  text.copy_if_present(indexer.json(), "norm_eps", "indexer_norm_eps");
  text.set("final_logit_softcapping", whole.at("softmax_tanh_gating").dump());
  text.set("no_rope_layers", repeated_over_layers(params, whole.at("nope"), {{"rope", "1"}, {"nope", "0"}}));
  text.set("indexer_types",
           repeated_over_layers(params, indexer.at("sharing"), {{"full", R"("full")"}, {"shared", R"("shared")"}}));
  if (params.find("kv_sharing").value_or(Json()).size() == 0) return;
  const Json sources = params.at("kv_sharing").at("source_layers_str");
  std::vector<std::string> layers;
  for (const std::string& word : split(sources.as<std::string_view>(), ',')) {
    const auto layer = parse_whole_number(word);
    if (!layer) throw sources.error("should hold numbers of layers");
    layers.push_back(std::to_string(*layer));
  }
  text.set("kv_source_layers", "[" + join(layers) + "]");
}

std::string mistral_rope(const Json& params) {
  ConfigText rope;
  rope.copy(params, "rope_theta");
  const std::optional<Json> yarn = params.find("yarn");
  const std::optional<Json> growth = params.find("llama_4_scaling");
  constexpr std::string_view kLength = "original_max_position_embeddings";
  rope.set_text("rope_type", yarn ? "yarn" : "default");
  if (yarn || growth) rope.copy(yarn ? *yarn : *growth, kLength);
  if (yarn) {
    for (const auto& [own, key] : kMistralYarnKeys) rope.set(key, yarn->at(own).dump());
    if (is_mistral_large4(params)) {
      Config(*yarn, R"({"apply_scale": true})").require_flag("apply_scale", false);
      rope.set("attention_factor", "1");
    } else if (has_latent_attention(params) || !yarn->get("apply_scale", true)) {
      // Two equal ones cancel, and leave the rotation unscaled.
      rope.set("mscale", "1");
      rope.set("mscale_all_dim", "1");
    }
  }
  if (growth) rope.set("llama_4_scaling_beta", growth->at("beta").dump());
  if (growth && yarn) Config(*growth).require_number(kLength, yarn->get<double>(kLength));
  return rope.object();
}

ConfigText mistral_text_config(const Json& params) {
  const std::optional<Json> experts = params.find("moe");
  if ((!experts && has_latent_attention(params)) || params.has("multimodal")) {
    throw InputError(params.file(),
                     "describes a model that togguf converts only from transformers' layout; download "
                     "config.json and model*.safetensors");
  }
  ConfigText text;
  if (is_mistral_large4(params)) {
    text.set_text("model_type", "mistral_large4");
    translate_large4_attention(params, text);
  } else if (experts && !has_latent_attention(params)) {
    text.set_text("model_type", "mixtral");
    text.set("num_local_experts", experts->at("num_experts").dump());
    text.copy(*experts, "num_experts_per_tok");
  } else {
    text.set_text("model_type", experts ? "mistral4" : params.has("llama_4_scaling") ? "ministral3" : "mistral");
  }
  for (const auto& [own, key] : kMistralTextKeys) text.set(key, params.at(own).dump());
  text.copy_if_present(params, "activation", "hidden_act");
  const std::optional<Json> context = params.find({"max_position_embeddings", "max_seq_len"});
  text.set("max_position_embeddings", context ? context->dump() : "128000");  // as vLLM, Mistral's reference, has it
  text.set("sliding_window", params.has("sliding_window") ? params.at("sliding_window").dump() : "null");
  text.set("tie_word_embeddings", params.get("tied_embeddings", false) ? "true" : "false");
  text.set("rope_parameters", mistral_rope(params));
  text.set("bos_token_id", "1");
  text.set("eos_token_id", "2");
  if (!has_latent_attention(params)) {
    const Config sizes(params);
    text.set("head_dim", std::to_string(sizes.has("head_dim") ? sizes.count("head_dim")
                                                              : sizes.count("dim") / sizes.count("n_heads")));
    return text;
  }
  for (const std::string_view key : {"kv_lora_rank", "qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim"})
    text.copy(params, key);
  text.set("q_lora_rank", params.has("q_lora_rank") ? params.at("q_lora_rank").dump() : "null");
  for (const auto& [own, key] : kMistralExpertKeys) text.copy_if_present(*experts, own, key);
  return text;
}

std::string mistral_vision_config(const Json& encoder) {
  ConfigText vision;
  for (const std::string_view key :
       {"hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "image_size", "patch_size"}) {
    vision.copy(encoder, key);
  }
  vision.copy_if_present(encoder, "rope_theta", "rope_theta");
  vision.set_text("hidden_act", "silu");
  // CLIP's, which mistral_common has built in.
  vision.set("image_mean", "[0.48145466, 0.4578275, 0.40821073]");
  vision.set("image_std", "[0.26862954, 0.26130258, 0.27577711]");
  return vision.object();
}

std::string_view respelled(std::string_view part, std::span<const MistralSpelling> spellings) {
  const auto found = std::ranges::find(spellings, part, &MistralSpelling::mistral);
  return found == spellings.end() ? part : found->transformers;
}

std::string name_from_mistral(const std::string& name) {
  // Mixtral's names stay, but for that of their module.
  if (name.find(".feed_forward.experts.") != name.npos || name.find(".feed_forward.gate.") != name.npos) {
    return "model." + replace_all(name, ".feed_forward.", ".block_sparse_moe.");
  }
  std::vector<std::string> parts = split(name, '.');
  const bool is_text = !parts.empty() && std::ranges::count(kMistralModules, parts[0], &MistralSpelling::mistral) == 0;
  bool in_indexer = false;  // whose matrices have the same names in both
  for (std::string& part : parts) {
    std::string_view spelled = respelled(part, kMistralSoftmaxParts);
    if (!in_indexer) {
      spelled = is_text ? respelled(spelled, kMistralTextParts) : respelled(spelled, kMistralModules);
      spelled = respelled(spelled, kMistralMatrixParts);
    }
    part = std::string(spelled);
    in_indexer = in_indexer || part == "indexer";
  }
  return (is_text ? "model." : "") + join(parts, ".");
}

// Mistral turns neighbouring rows together, and transformers rows that lie half a head apart.
View with_pairs_apart(const View& weight, uint64_t head) {
  if (head % 2 != 0 || weight.shape().size() != 2 || weight.size(0) % head != 0) {
    throw weight.mismatch(fmt::format("the config implies heads of {} rows, in pairs", head));
  }
  return weight.reshape({weight.size(0) / head, head / 2, 2, weight.size(1)}).transpose(1, 2).reshape(weight.shape());
}

uint64_t mistral_head_size(const Json& settings) {
  const Config config(settings);
  if (config.has("head_dim")) return config.count("head_dim");
  return std::max(config.count("hidden_size") / config.count("num_attention_heads"), 1U);
}

Json config_from_mistral(const Json& params) {
  ConfigText config;
  if (const std::optional<Json> encoder = params.find("vision_encoder")) {
    config.set_text("model_type", is_mistral_large4(params) ? "mistral_large4" : "mistral3");
    config.set("text_config", mistral_text_config(params).object());
    config.set("vision_config", mistral_vision_config(*encoder));
    config.set("spatial_merge_size", std::to_string(encoder->get<uint32_t>("spatial_merge_size", 1)));
    config.set("multimodal_projector_bias", encoder->get("adapter_bias", true) ? "true" : "false");
    config.set("tie_word_embeddings", params.get("tied_embeddings", false) ? "true" : "false");
  } else {
    config = mistral_text_config(params);
  }
  const Config quantization(params.find("quantization").value_or(Json()));
  quantization.require_text("qformat_weight", {"fp8_e4m3"});
  // Its own FP8 needs no settings if it has one scale for a matrix.
  if (quantization.get<std::string_view>("qscheme_weight", "") == "BLOCK" && !params.has("quantization_config")) {
    config.set("quantization_config",
               fmt::format(R"({{"quant_method": "fp8", "weight_block_size": [{}, {}]}})",
                           quantization.count("block_size_out"), quantization.count("block_size_in")));
  }
  config.copy_if_present(params, "quantization_config", "quantization_config");
  return Json::parse(config.object(), params.file());
}

}  // namespace

Json load_checkpoint_config(const Path& folder) {
  const bool has_params_only = !io::is_present(folder / "config.json") && io::is_present(folder / "params.json");
  return has_params_only ? config_from_mistral(io::load_json(folder / "params.json"))
                         : io::load_json(folder / "config.json");
}

void translate_mistral_tensors(Checkpoint::Tensors& tensors, const Json& config) {
  if (!tensors.contains("tok_embeddings.weight")) return;
  const Json text = io::text_config_of(config);
  const bool is_latent = tensors.contains("layers.0.attention.wkv_b.weight");
  Checkpoint::Tensors translated;
  while (!tensors.empty()) {
    auto node = tensors.extract(tensors.begin());
    const std::string name = std::exchange(node.key(), name_from_mistral(node.key()));
    if (name.ends_with(".attention.wq.weight") || name.ends_with(".attention.wk.weight")) {
      if (name.starts_with("vision_encoder.")) {
        node.mapped() = with_pairs_apart(node.mapped(), mistral_head_size(config.at("vision_config")));
      } else if (!is_latent) {
        node.mapped() = with_pairs_apart(node.mapped(), mistral_head_size(text));
      }
    }
    if (!translated.insert(std::move(node)).inserted) {
      throw InputError(config.file().parent_path(), "holds {} under two names", name);
    }
  }
  tensors = std::move(translated);
}

}  // namespace togguf::families
