#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// llama.cpp has the published models' attention built in: three chunked layers with RoPE, then a full one without.
void require_published_attention(const DecoderBuilder& decoder, const Experts& experts) {
  constexpr uint32_t kPeriod = 4;
  const Config& config = decoder.config();
  const std::vector<bool> turning = periodic_layers(decoder.layer_count(), kPeriod);
  if (decoder.layer_count() < kPeriod) note_no_full_attention(decoder);

  const auto stated = config.get<std::vector<bool>>("no_rope_layers", {});
  if (stated.empty()) config.require_number("no_rope_layer_interval", kPeriod);
  if (!stated.empty() && stated != turning) throw config.unsupported("no_rope_layers", "needs a 0 in every 4th layer");
  if (config.has("layer_types") &&
      decoder.marked_layers("layer_types", "chunked_attention", "full_attention") != turning) {
    throw config.unsupported("layer_types", "needs full attention in every 4th layer");
  }
  if (config.get<uint32_t>("attention_chunk_size", 0) != 8192) {
    throw config.unsupported("attention_chunk_size", "supports only 8192");
  }
  // The first releases have a number here.
  if (const auto tuning = config.find("attn_temperature_tuning"); tuning && !tuning->is_number()) {
    config.require_flag("attn_temperature_tuning", true);
  } else if (tuning && tuning->as<double>() == 0) {
    throw config.unsupported("attn_temperature_tuning", "always tunes it");
  }
  config.require_number("floor_scale", 8192);
  config.require_number("attn_scale", 0.1);
  config.require_flag("attention_bias", false);
  if (config.flag("use_qk_norm") == (experts.count == 128)) {
    throw config.unsupported("use_qk_norm", "normalizes queries and keys unless there are exactly 128 experts");
  }
}

}  // namespace

void llama4(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 202048, "hidden_size": 5120, "intermediate_size": 8192, "intermediate_size_mlp": 16384,
    "num_hidden_layers": 48, "num_attention_heads": 40, "num_key_value_heads": 8, "head_dim": 128,
    "max_position_embeddings": 131072, "rms_norm_eps": 1e-5, "rope_theta": 500000, "num_local_experts": 16,
    "num_experts_per_tok": 1, "interleave_moe_layer_step": 1, "use_qk_norm": true, "attention_chunk_size": 8192})";
  const DecoderBuilder decoder(source, model, "llama4", {.defaults = kDefaults});
  const Config& config = decoder.config();
  const Experts experts = declare_experts(decoder, "intermediate_size");
  const uint32_t dense_width = config.count("intermediate_size_mlp");
  const uint32_t step = config.count("interleave_moe_layer_step");
  std::vector<uint32_t> sparse;
  for (uint32_t i = step - 1; i < decoder.layer_count(); i += step) sparse.push_back(i);
  if (config.get("moe_layers", sparse) != sparse) {
    throw config.unsupported("moe_layers", "places experts by interleave_moe_layer_step alone");
  }
  require_published_attention(decoder, experts);
  decoder.set("feed_forward_length", dense_width);
  decoder.set("interleave_moe_layer_step", step);
  add_rope(decoder, {.frequency_factors = true});
  add_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer);
    if ((layer.index + 1) % step != 0) {
      add_feed_forward(layer, {.module = "feed_forward", .width = dense_width});
    } else {
      add_experts(layer, experts, {.module = "feed_forward", .router = "router"});
      add_feed_forward(layer, {.module = "feed_forward.shared_expert", .suffix = "_shexp"});
    }
  }
}

ConvertTower llama4_tower;

const Registration kLlama4 = {
    Family{.name = "Llama 4",
           .kind = FamilyKind::moe,
           .classes = {"Llama4ForCausalLM", "Llama4ForConditionalGeneration"},
           .model_types = {"llama4_text", "llama4"},
           .architectures = {"llama4"},
           .convert = llama4},
    Architecture{
        .name = "llama4",
        .oldest_build = kOldestBuild,
        .tensors = {.layer = {"attn_norm", "attn_output", "ffn_norm"}},
        .towers = {.vision = llama4_tower},
        .tokenizer = {.rules_names = {{.usual = "gpt-4o", .own = "llama4"}}},
        .lora = LoraLimits{},
        .pruning = {.periodic = true},
        .ollama = {.engine = OllamaEngine::own,
                   .projector = OllamaProjector::runs,
                   .problem = "gives other results than llama.cpp for this family, unless it has its projector",
                   .other_keys = {{.usual = "attention.key_length", .ollamas = "attention.head_dim"}}}},
};

}  // namespace togguf::families
