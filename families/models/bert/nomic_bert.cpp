#include <algorithm>

#include "families/blocks/activation.h"
#include "families/blocks/encoder.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/sentence_modules.h"
#include "families/registry.h"
#include "tensor/plain_values.h"

namespace togguf::families {

namespace {

void add_nomic_rope(const EncoderBuilder& encoder, const Config& config, bool has_experts) {
  for (const std::string_view place : {"rope_scaling", "rope_parameters"}) {
    const Config scaling(config.find(place).value_or(Json()));
    scaling.require_text(scaling.has("rope_type") ? "rope_type" : "type", {"default", "dynamic"});
  }
  const Config rope(config.find("rope_parameters").value_or(Json()));
  config.require_number("rotary_emb_fraction", 1);
  config.require_flag("rotary_emb_interleaved", false);
  config.require_unset("rotary_emb_scale_base");
  if (encoder.hidden / encoder.heads % 2 != 0) throw config.json().error("implies heads of an odd width");
  encoder.set("rope.freq_base", rope.has("rope_theta") ? rope.positive("rope_theta")
                                                       : config.positive({"rotary_emb_base", "rope_theta"}));

  // Past the trained length the model stretches its RoPE, which llama.cpp does not. The model with experts was
  // trained on 512 tokens, though its config does not say so.
  const uint32_t trained = has_experts ? 512 : config.count("max_trained_positions");
  encoder.set("context_length", config.json().has("max_position_embeddings")
                                    ? config.count("max_position_embeddings")
                                    : std::min(config.count("n_positions"), trained));
}

uint64_t declare_nomic_experts(const EncoderBuilder& encoder, const Config& config) {
  const uint32_t count = config.count_up_to({"num_experts", "num_local_experts"}, kMaxExperts);
  if (config.count("moe_top_k") > count) throw config.at("moe_top_k").error("is more than the number of experts");
  config.require_flag("moe_normalize_expert_weights", false);
  config.require_flag("expert_choice_router", false);
  encoder.set("expert_count", count);
  encoder.set("expert_used_count", config.count("moe_top_k"));
  encoder.set("moe_every_n_layers", config.count("moe_every_n_layers"));
  return count;
}

void add_nomic_experts(const EncoderBuilder& encoder, const ModuleBuilder& layer, uint64_t count) {
  const Shape stacked = {count, encoder.feed_forward, encoder.hidden};
  const Shape stored = {count * encoder.feed_forward, encoder.hidden};
  layer.copy_weight("ffn_gate_inp", "mlp.router.layer", {count, encoder.hidden});
  layer.add("ffn_up_exps.weight", layer.take("mlp.experts.mlp.w1", stored).reshape(stacked));
  layer.add("ffn_down_exps.weight", layer.take("mlp.experts.mlp.w2", stored).reshape(stacked).transpose(1, 2));
  if (!layer.has("mlp.experts.bias") || is_all_zero(layer.take("mlp.experts.bias", {encoder.hidden}))) return;
  layer.notice("runtime-differs",
               fmt::format("llama.cpp has no place for {}, which is not zero, so the embeddings will differ",
                           layer.full_name("mlp.experts.bias")));
}

}  // namespace

// BERT with RoPE, and either gated feed-forward networks or plain ones that alternate with experts.
void nomic_bert(const Checkpoint& source, Model& model) {
  const Config config(source.config(), R"({
    "vocab_size": 30528, "type_vocab_size": 2, "layer_norm_eps": 1e-12, "rotary_emb_base": 1000,
    "n_positions": 2048, "max_trained_positions": 2048, "pad_vocab_size_multiple": 1})");
  const auto period = config.get<uint32_t>("moe_every_n_layers", 0);
  const EncoderBuilder encoder(source, model, period > 0 ? "nomic-bert-moe" : "nomic-bert", config);
  const uint64_t hidden = encoder.hidden;
  const Shape widening = {encoder.feed_forward, hidden};
  for (const std::string_view key : {"causal", "prenorm", "parallel_block", "use_rms_norm"}) {
    config.require_flag(key, false);
  }
  if (period > 0) {
    require_gelu(source, config, "activation_function");
  } else {
    config.require_text("activation_function", {"swiglu"});
    config.require_text("hidden_act", {"silu"});
    config.require_flag("mlp_fc1_bias", false);
    config.require_flag("mlp_fc2_bias", false);
  }
  add_nomic_rope(encoder, config, period > 0);
  const uint64_t experts = period > 0 ? declare_nomic_experts(encoder, config) : 0;

  const uint64_t vocabulary = round_up(config.count("vocab_size"), config.count("pad_vocab_size_multiple"));
  encoder.copy_weight("token_embd", "embeddings.word_embeddings", {vocabulary, hidden});
  encoder.add_norm(encoder, "token_embd_norm", "emb_ln");
  for (uint32_t index = 0; const ModuleBuilder& layer : encoder.layers("encoder.layers")) {
    layer.drop("attn.rotary_emb.inv_freq");
    layer.copy_weight("attn_qkv", "attn.Wqkv", {3 * hidden, hidden}, config.flag("qkv_proj_bias"));
    layer.copy_weight("attn_output", "attn.out_proj", {hidden, hidden}, config.flag("qkv_proj_bias"));
    encoder.add_norm(layer, "attn_output_norm", "norm1");
    if (period > 0 && index++ % period == 1) {
      add_nomic_experts(encoder, layer, experts);
    } else {
      if (period == 0) layer.copy_weight("ffn_gate", "mlp.fc12", widening);
      layer.copy_weight("ffn_up", period > 0 ? "mlp.fc1" : "mlp.fc11", widening, config.flag("mlp_fc1_bias"));
      layer.copy_weight("ffn_down", "mlp.fc2", {hidden, encoder.feed_forward}, config.flag("mlp_fc2_bias"));
    }
    encoder.add_norm(layer, "layer_output_norm", "norm2");
  }
  add_embedding_output(source, model);
}

const Registration kNomicBert = {
    Family{.name = "Nomic BERT and its MoE",
           .kind = FamilyKind::embedding,
           .classes = {"NomicBertModel"},
           .model_types = {"nomic_bert"},
           .architectures = {"nomic-bert", "nomic-bert-moe"},
           .convert = nomic_bert},
    Architecture{
        .name = "nomic-bert",
        .oldest_build = kOldestBuild,
        .tensors = {.model = {"token_embd_norm"}, .layer = {"attn_output", "attn_output_norm", "layer_output_norm"}},
        .has_logits = false,
        .tokenizer = {.like_bert = true},
        .lora = LoraLimits{},
        .ollama = {.engine = OllamaEngine::own,
                   .problem = "does not lower the case of this family's input, as the model expects"}},
    Architecture{.name = "nomic-bert-moe",
                 .oldest_build = kOldestBuild,
                 .tensors = {.model = {"token_embd_norm"},
                             .layer = {"attn_output", "attn_output_norm", "layer_output_norm"},
                             .layer_rules = {{.one_of = {"ffn_down", "ffn_down_exps"}}},
                             .gated_feed_forward = false},
                 .has_logits = false,
                 .tokenizer = {.like_bert = true},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
