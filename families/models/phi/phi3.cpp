#include "families/blocks/attention.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

// llama.cpp takes the fused projections as they are stored.
void phi3(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 32064, "max_position_embeddings": 4096, "original_max_position_embeddings": 4096,
    "rms_norm_eps": 1e-5, "rope_theta": 10000})";
  const DecoderBuilder decoder(source, model, "phi3", {.defaults = kDefaults});
  const Config& config = decoder.config();
  require_square_attention(decoder);
  note_ignored_window(decoder);
  decoder.set("attention.sliding_window", config.get<uint32_t>("sliding_window", 0));
  decoder.set("rope.scaling.original_context_length", config.count("original_max_position_embeddings"));
  Rope rope = read_rope(decoder);
  if (rope.type == "yarn") rope.type = "longrope";  // its name in the first releases
  add_rope(decoder, rope, {.partial = true, .long_rope = true});
  add_embeddings(decoder);

  const Sizes& sizes = decoder.sizes;
  const uint64_t width = config.count("intermediate_size");
  for (const LayerBuilder& layer : decoder.layers()) {
    layer.add_norm("attn_norm", "input_layernorm");
    layer.copy_weight("attn_qkv", "self_attn.qkv_proj",
                      {(sizes.heads + 2 * sizes.kv_heads) * sizes.head, sizes.hidden});
    layer.copy_weight("attn_output", "self_attn.o_proj", {sizes.hidden, sizes.hidden});
    layer.add_norm("ffn_norm", "post_attention_layernorm");
    layer.copy_weight("ffn_up", "mlp.gate_up_proj", {2 * width, sizes.hidden});
    layer.copy_weight("ffn_down", "mlp.down_proj", {sizes.hidden, width});
  }
}

const Registration kPhi3 = {
    Family{.name = "Phi-3, Phi-4, Phi-4-mini",
           .classes = {"Phi3ForCausalLM"},
           .model_types = {"phi3"},
           .architectures = {"phi3"},
           .convert = phi3},
    Architecture{
        .name = "phi3",
        .oldest_build = kOldestBuild,
        .tensors = {.layer = {"attn_norm", "attn_output", "ffn_norm", "ffn_down"}, .gated_feed_forward = false},
        .lora = LoraLimits{}},
};

}  // namespace togguf::families
