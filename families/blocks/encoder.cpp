#include "families/blocks/encoder.h"

namespace togguf::families {

EncoderBuilder::EncoderBuilder(const Checkpoint& source, Model& model, std::string_view architecture,
                               const Config& config)
    : ModuleBuilder(source.under_any({"bert", "nomic_bert", "roberta", "distilbert", ""}), model),
      hidden(config.count({"hidden_size", "n_embd", "dim"})),
      heads(config.count({"num_attention_heads", "n_head", "n_heads"})),
      feed_forward(config.count({"intermediate_size", "n_inner", "hidden_dim"})),
      layer_count_(config.count_up_to({"num_hidden_layers", "n_layer", "n_layers"}, kMaxLayers)) {
  if (hidden % heads != 0)
    throw config.at({"num_attention_heads", "n_head", "n_heads"}).error("does not divide the width");

  model.metadata.set("general.architecture", architecture);
  set("block_count", layer_count_);
  set_count("embedding_length", hidden);
  set_count("feed_forward_length", feed_forward);
  set_count("attention.head_count", heads);
  set("attention.layer_norm_epsilon", config.positive({"layer_norm_epsilon", "layer_norm_eps"}));
  set("attention.causal", false);

  // Ollama's BERT needs the table, even of a family that has no types.
  const bool has_types = config.defaults().has("type_vocab_size");
  copy_or_zeros("token_types.weight", "embeddings.token_type_embeddings.weight",
                {config.has("type_vocab_size") || has_types ? config.count("type_vocab_size") : 2, hidden}, has_types);
  drop("embeddings.position_ids");
  drop("embeddings.token_type_ids");
  under("pooler").drop_all();
  source.under("cls").drop_all();
}

void EncoderBuilder::add_norm(const ModuleBuilder& place, std::string_view name, std::string_view source_name) const {
  const ModuleBuilder norm = place.part(source_name);
  const bool is_old = norm.has("gamma");
  norm.copy(fmt::format("{}.weight", name), is_old ? "gamma" : "weight", {hidden});
  norm.copy(fmt::format("{}.bias", name), is_old ? "beta" : "bias", {hidden});
}

}  // namespace togguf::families
