#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/rope.h"
#include "families/blocks/sentence_modules.h"
#include "families/registry.h"

namespace togguf::families {

// Llama's blocks, attending both ways.
void eurobert(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 128256, "hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12,
    "num_attention_heads": 12, "max_position_embeddings": 8192, "rms_norm_eps": 1e-5, "rope_theta": 10000})";
  const DecoderBuilder encoder(source, model, "eurobert", {.defaults = kDefaults});
  encoder.config().require_flag("attention_bias", false);
  encoder.config().require_flag("mlp_bias", false);
  require_square_attention(encoder);
  encoder.set("attention.causal", false);
  add_rope(encoder);
  add_embeddings(encoder, {.head = Head::none});

  for (const LayerBuilder& layer : encoder.layers()) {
    add_normed_attention(layer);
    add_feed_forward(layer);
  }
  add_embedding_output(source, model);
}

const Registration kEuroBert = {
    Family{.name = "EuroBERT",
           .kind = FamilyKind::embedding,
           .classes = {"EuroBertModel", "EuroBertForMaskedLM"},
           .model_types = {"eurobert"},
           .architectures = {"eurobert"},
           .convert = eurobert},
    Architecture{
        .name = "eurobert", .tensors = {.layer = {"attn_norm", "attn_output", "ffn_norm"}}, .has_logits = false},
};

}  // namespace togguf::families
