#include <algorithm>

#include "families/blocks/attention.h"
#include "families/blocks/classifier.h"
#include "families/blocks/sentence_modules.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

float modern_bert_rope_base(const Config& config, std::string_view layer_type, std::string_view older_key) {
  config.require_unset("rope_scaling");
  const Config rope(config.find("rope_parameters").value_or(Json()).find(layer_type).value_or(Json()));
  rope.require_text(rope.spelling({"rope_type", "type"}), {"default"});
  if (rope.has("rope_theta")) return rope.positive("rope_theta");
  // A null for the sliding layers means the others' base.
  return config.positive(config.has(older_key) ? older_key : "global_rope_theta");
}

// The first of each period attends fully.
uint32_t modern_bert_period(const DecoderBuilder& encoder) {
  const Config& config = encoder.config();
  if (!config.has("layer_types")) return config.count("global_attn_every_n_layers");
  const std::vector<bool> sliding = encoder.marked_layers("layer_types", "sliding_attention", "full_attention");
  const auto period = static_cast<uint32_t>(std::find(sliding.begin() + 1, sliding.end(), false) - sliding.begin());
  for (size_t i = 0; i < sliding.size(); ++i) {
    if (sliding[i] == (i % period == 0)) throw config.unsupported("layer_types", "needs every Nth from the first full");
  }
  return period;
}

std::string_view modern_bert_activation(const Config& config, std::string_view key) {
  config.require_text(key, {"gelu", "silu", "swish"});
  return config.get<std::string_view>(key) == "gelu" ? "gelu" : "silu";
}

void add_modern_bert_classifier(const DecoderBuilder& encoder) {
  const Config& config = encoder.config();
  const ModuleBuilder top(encoder.whole_checkpoint(), encoder.model());
  config.require_flag("classifier_bias", false);
  config.require_text("classifier_pooling", {"mean", "cls"});
  top.set_count("classifier.pooling_type", config.get<std::string_view>("classifier_pooling") == "mean" ? 1 : 2);
  top.set("classifier.activation", modern_bert_activation(config, "classifier_activation"));
  top.copy_weight("cls.norm", "head.norm", {encoder.sizes.hidden});
  add_classifier(top, top.model(), encoder.sizes.hidden, {.dense = "head.dense", .dense_bias = false});
}

}  // namespace

void modern_bert(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 50368, "hidden_size": 768, "intermediate_size": 1152, "num_hidden_layers": 22,
    "num_attention_heads": 12, "hidden_activation": "gelu", "max_position_embeddings": 8192, "norm_eps": 1e-5,
    "local_attention": 128, "global_attn_every_n_layers": 3, "global_rope_theta": 160000, "local_rope_theta": 10000,
    "classifier_pooling": "cls", "classifier_activation": "gelu"})";
  const DecoderBuilder encoder(
      source, model, "modern-bert",
      {.defaults = kDefaults, .norm = Norm::layer, .epsilon = "norm_eps", .activation = Activation::unchecked});
  const Config& config = encoder.config();
  const uint64_t hidden = encoder.sizes.hidden;
  for (const char* key : {"norm_bias", "attention_bias", "mlp_bias"}) config.require_flag(key, false);
  require_square_attention(encoder);
  encoder.set("attention.causal", false);
  encoder.set("hidden_activation", modern_bert_activation(config, "hidden_activation"));
  encoder.set("attention.sliding_window", config.count("local_attention"));
  encoder.set("attention.sliding_window_pattern", modern_bert_period(encoder));
  encoder.set("rope.freq_base", modern_bert_rope_base(config, "full_attention", "global_rope_theta"));
  encoder.set("rope.freq_base_swa", modern_bert_rope_base(config, "sliding_attention", "local_rope_theta"));

  add_embeddings(encoder, {.head = Head::none, .embedding = "embeddings.tok_embeddings", .final_norm = "final_norm"});
  encoder.copy_weight("token_embd_norm", "embeddings.norm", {hidden});
  for (const LayerBuilder& layer : encoder.layers()) {
    if (layer.index > 0) layer.add_norm("attn_norm", "attn_norm");
    layer.copy_weight("attn_qkv", "attn.Wqkv", {3 * hidden, hidden});
    layer.copy_weight("attn_output", "attn.Wo", {hidden, hidden});
    layer.add_norm("ffn_norm", "mlp_norm");
    layer.copy_weight("ffn_up", "mlp.Wi", {2 * layer.sizes.feed_forward, hidden});  // the gate's rows first
    layer.copy_weight("ffn_down", "mlp.Wo", {hidden, layer.sizes.feed_forward});
  }
  if (classifies_sequences(source)) return add_modern_bert_classifier(encoder);
  for (const char* head : {"head", "decoder"}) source.under(head).drop_all();
  add_embedding_output(source, model);
}

const Registration kModernBert = {
    Family{.name = "ModernBERT",
           .kind = FamilyKind::embedding,
           .classes = {"ModernBertModel", "ModernBertForMaskedLM", "ModernBertForSequenceClassification"},
           .model_types = {"modernbert"},
           .architectures = {"modern-bert"},
           .convert = modern_bert},
    Architecture{.name = "modern-bert",
                 .tensors = {.model = {"token_embd_norm", "output_norm"},
                             .layer = {"attn_qkv", "attn_output", "ffn_norm", "ffn_up", "ffn_down"},
                             .usual_blocks = false},
                 .has_logits = false,
                 .tokenizer = {.rules_names = {{.usual = "gpt-2", .own = "modern-bert"}}, .like_bert = true},
                 .pruning = {.periodic = true}},
};

}  // namespace togguf::families
