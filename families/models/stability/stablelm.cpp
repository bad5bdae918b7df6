#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// Each head has a norm of its own.
void add_norms_of_heads(const LayerBuilder& layer, char part, uint64_t heads) {
  std::vector<View> norms;
  norms.reserve(heads);
  for (uint64_t i = 0; i < heads; ++i) {
    norms.push_back(layer.take(fmt::format("self_attn.{}_layernorm.norms.{}.weight", part, i), {layer.sizes.head}));
  }
  layer.add(fmt::format("attn_{}_norm.weight", part), View::stack(norms));
}

}  // namespace

void stablelm(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 50304, "num_key_value_heads": 32, "max_position_embeddings": 4096, "layer_norm_eps": 1e-5,
    "rope_theta": 10000, "partial_rotary_factor": 0.25})";
  const DecoderBuilder decoder(source, model, "stablelm",
                               {.defaults = kDefaults, .norm = Norm::biased_layer, .epsilon = "layer_norm_eps"});
  const Config& config = decoder.config();
  require_square_attention(decoder);
  add_rope(decoder, {.partial = true});
  add_embeddings(decoder, {.head = Head::required});

  for (const LayerBuilder& layer : decoder.layers()) {
    layer.add_norm("attn_norm", "input_layernorm");
    add_attention(layer, {.qkv_bias = config.flag("use_qkv_bias")});
    if (config.flag("qk_layernorm")) {
      add_norms_of_heads(layer, 'q', layer.sizes.heads);
      add_norms_of_heads(layer, 'k', layer.sizes.kv_heads);
    }
    // Without this norm, llama.cpp runs the two halves side by side.
    if (!config.flag("use_parallel_residual")) layer.add_norm("ffn_norm", "post_attention_layernorm");
    add_feed_forward(layer);
  }
}

const Registration kStableLm = {
    Family{.name = "StableLM",
           .classes = {"StableLmForCausalLM"},
           .model_types = {"stablelm"},
           .architectures = {"stablelm"},
           .convert = stablelm},
    Architecture{.name = "stablelm",
                 .oldest_build = kOldestBuild,
                 .tensors = {.model = {"output_norm", "output_norm.bias", "output"},
                             .layer = {"attn_norm", "attn_norm.bias", "attn_output"}},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
