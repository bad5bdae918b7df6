#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

void internlm3(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults =
      R"({"vocab_size": 128512, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "rope_theta": 10000})";
  const DecoderBuilder decoder(source, model, "llama", {.defaults = kDefaults});
  const bool bias = decoder.config().flag("bias");
  add_rope(decoder, {.frequency_factors = true, .long_rope = true});
  add_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer,
                         {.interleave_rope = true, .qkv_bias = decoder.config().flag("qkv_bias"), .output_bias = bias});
    add_feed_forward(layer, {.bias = bias});
  }
}

const Registration kInternLm3 = {
    Family{.name = "InternLM3",
           .classes = {"InternLM3ForCausalLM"},
           .model_types = {"internlm3"},
           .architectures = {"llama"},
           .convert = internlm3,
           .uncompared = {"InternLM3ForCausalLM"}},
};

}  // namespace togguf::families
