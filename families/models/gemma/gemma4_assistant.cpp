#include "families/models/gemma/gemma4.h"
#include "families/models/gemma/gemma_parts.h"
#include "families/registry.h"

namespace togguf::families {

// A small model that drafts tokens for a Gemma 4. It reads that model's last state and attends to its keys and values,
// so llama.cpp counts all of its layers as prediction layers.
void gemma4_assistant(const Checkpoint& source, Model& model) {
  const DecoderBuilder decoder(source, model, "gemma4-assistant",
                               {.defaults = gemma4_defaults(source), .activation = Activation::tanh_gelu});
  const Config outer(source.config(), R"({"backbone_hidden_size": 1536})");
  const uint64_t hidden = decoder.sizes.hidden;
  const uint64_t backbone = outer.count("backbone_hidden_size");
  if (backbone == hidden) throw outer.unsupported("backbone_hidden_size", "needs it to differ from hidden_size");
  decoder.set_count("embedding_length_out", backbone);
  decoder.set("nextn_predict_layers", decoder.layer_count());
  decoder.set("attention.shared_kv_layers", decoder.layer_count());
  const auto [sliding, full] = declare_gemma4_attention(decoder);

  add_embeddings(decoder, {.head = Head::tied});
  const ModuleBuilder top(source, model);
  top.copy_weight("nextn.pre_projection", "pre_projection", {hidden, 2 * backbone});
  top.copy_weight("nextn.post_projection", "post_projection", {backbone, hidden});
  // A shortcut that scores only the likely tokens. llama.cpp scores all.
  top.under("masked_embedding").drop_all();

  for (LayerBuilder layer : decoder.layers()) {
    if (!sliding[layer.index]) layer.sizes = full;
    add_gemma_block(layer, {.qk_norm = QkNorm::per_head, .parts = "q"});
    layer.copy("layer_output_scale.weight", "layer_scalar", {1});
  }
}

const Registration kGemma4Assistant = {
    Family{.name = "Gemma 4's draft model",
           .classes = {"Gemma4AssistantForCausalLM", "Gemma4UnifiedAssistantForCausalLM"},
           .model_types = {"gemma4_assistant", "gemma4_unified_assistant"},
           .architectures = {"gemma4-assistant"},
           .convert = gemma4_assistant},
    Architecture{.name = "gemma4-assistant",
                 .tensors = {.model = {"output_norm", "nextn.pre_projection", "nextn.post_projection"},
                             .layer = {"attn_norm", "attn_q", "attn_q_norm", "attn_output", "ffn_norm", "ffn_down"},
                             .usual_blocks = false},
                 .tokenizer = {.keeps_merges = true, .end_of_turn = kGemmaEndOfTurn}},
};

}  // namespace togguf::families
