#include <algorithm>

#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/mamba2.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

std::vector<float> multiplier_list(const Config& config, std::string_view key, size_t count) {
  std::vector<float> factors(count, 1);
  if (const auto stated = config.find(key)) {
    if (stated->size() != count) throw stated->error(fmt::format("should have {} items", count));
    std::ranges::transform(stated->elements(), factors.begin(), as_positive);
  }
  return factors;
}

// The model scales what enters and leaves each of its parts. llama.cpp wants that in the weights.
void fold_multipliers(const LayerBuilder& layer, const Config& config, const Mamba2& mixer) {
  const float attention_input = config.positive("attention_in_multiplier");
  layer.scale("attn_q.weight", attention_input);
  layer.scale("attn_k.weight", attention_input * config.positive("key_multiplier"));
  layer.scale("attn_v.weight", attention_input);
  layer.scale("attn_output.weight", config.positive("attention_out_multiplier"));
  const std::vector<float> network = multiplier_list(config, "mlp_multipliers", 2);
  layer.scale("ffn_gate.weight", network[0]);
  layer.scale("ffn_down.weight", network[1]);
  layer.scale("ssm_out.weight", config.positive("ssm_out_multiplier"));

  const std::array rows = mixer.input_parts();
  const std::vector<float> factors = multiplier_list(config, "ssm_multipliers", rows.size());
  View& input = layer.added("ssm_in.weight");
  std::vector<View> parts;
  for (uint64_t i = 0, first = 0; i < rows.size(); first += rows[i++]) {
    parts.push_back(input.slice(0, first, rows[i]).times(factors[i] * config.positive("ssm_in_multiplier")));
  }
  input = View::concat(parts);
}

}  // namespace

// In every layer, attention and Mamba-2 run side by side.
void falcon_h1(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 128000, "num_key_value_heads": 8, "max_position_embeddings": 8192, "rms_norm_eps": 1e-5,
    "rope_theta": 10000, "mamba_d_ssm": 1024, "mamba_expand": 2, "mamba_n_heads": 128, "mamba_n_groups": 1,
    "mamba_d_state": 256, "mamba_d_conv": 4, "mamba_conv_bias": true, "mamba_norm_before_gate": true,
    "embedding_multiplier": 1, "lm_head_multiplier": 1, "key_multiplier": 1, "attention_in_multiplier": 1,
    "attention_out_multiplier": 1, "ssm_in_multiplier": 1, "ssm_out_multiplier": 1})";
  const DecoderBuilder decoder(source, model, "falcon-h1", {.defaults = kDefaults});
  const Config& config = decoder.config();
  for (const std::string_view key : {"attention_bias", "mlp_bias", "mamba_proj_bias", "projectors_bias"})
    config.require_flag(key, false);
  const bool normed = config.flag("mamba_rms_norm");
  if (normed) config.require_flag("mamba_norm_before_gate", false);
  const Mamba2 mixer(decoder, config.has("mamba_d_ssm") ? config.count("mamba_d_ssm")
                                                        : config.count("mamba_expand") * decoder.sizes.hidden);
  add_rope(decoder);
  add_embeddings(decoder, {.final_norm = "final_layernorm"});
  // The head's multiplier goes into the norm before it, so that a tied head can stay tied.
  const float embedding = config.positive("embedding_multiplier");
  const bool tied = std::ranges::count(model.tensors, "output.weight", &ModelTensor::name) == 0;
  decoder.scale("token_embd.weight", embedding);
  decoder.scale("output_norm.weight", config.positive("lm_head_multiplier") / (tied ? embedding : 1));

  for (const LayerBuilder& layer : decoder.layers()) {
    layer.add_norm("attn_norm", "input_layernorm");
    add_attention(layer);
    mixer.add_to(layer, "mamba", normed);
    layer.copy("ffn_norm", "pre_ff_layernorm.weight", {layer.sizes.hidden});  // llama.cpp's name has no ".weight"
    add_feed_forward(layer, {.module = "feed_forward"});
    fold_multipliers(layer, config, mixer);
  }
}

const Registration kFalconH1 = {
    Family{.name = "Falcon-H1",
           .classes = {"FalconH1ForCausalLM"},
           .model_types = {"falcon_h1"},
           .architectures = {"falcon-h1"},
           .convert = falcon_h1},
    Architecture{.name = "falcon-h1",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "ssm_in", "ssm_out", "ffn_norm", "ffn_down"},
                             .usual_blocks = false},
                 .tokenizer = {.rules_names = {{.usual = "llama-bpe", .own = "falcon-h1"}}}},
};

}  // namespace togguf::families
