#include "families/blocks/mamba1.h"
#include "families/blocks/mamba2.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// A state-space model has no limit to its context, but llama.cpp wants one.
constexpr std::string_view kMambaDefaults = R"({
  "vocab_size": 50280, "max_position_embeddings": 1048576, "layer_norm_epsilon": 1e-5, "state_size": 16, "expand": 2,
  "conv_kernel": 4, "use_conv_bias": true, "tie_word_embeddings": true})";
constexpr std::string_view kMamba2Defaults = R"({
  "vocab_size": 32768, "max_position_embeddings": 1048576, "layer_norm_epsilon": 1e-5, "ssm_state_size": 128,
  "mamba_n_heads": 128, "n_groups": 8, "expand": 2, "conv_kernel": 4, "use_conv_bias": true})";

template <typename Mixer>
void add_mamba_layers(const DecoderBuilder& decoder, const Mixer& mixer) {
  add_embeddings(decoder, {.embedding = decoder.spelling({"embeddings", "embedding"}), .final_norm = "norm_f"});
  for (const LayerBuilder& layer : decoder.layers()) {
    layer.add_norm("attn_norm", "norm");
    mixer.add_to(layer, "mixer");
  }
}

}  // namespace

void mamba1(const Checkpoint& source, Model& model) {
  const DecoderBuilder decoder(source, model, "mamba",
                               {.defaults = kMambaDefaults, .epsilon = "layer_norm_epsilon", .attends = false});
  // FalconMamba was published with an expand of 16, which its intermediate_size overrules.
  const Config& config = decoder.config();
  config.require_number("intermediate_size", static_cast<double>(2 * decoder.sizes.hidden));
  if (!config.has("intermediate_size")) config.require_number("expand", 2);
  add_mamba_layers(decoder, Mamba1(decoder));
}

// The time steps, B and C are normed, without weights.
void falcon_mamba(const Checkpoint& source, Model& model) {
  mamba1(source, model);
  model.metadata.set("mamba.ssm.dt_b_c_rms", true);
}

void mamba2(const Checkpoint& source, Model& model) {
  const DecoderBuilder decoder(source, model, "mamba2",
                               {.defaults = kMamba2Defaults,
                                .aliases = {{"mamba_n_heads", "num_heads"}, {"ssm_state_size", "state_size"}},
                                .epsilon = "layer_norm_epsilon",
                                .attends = false});
  decoder.config().require_flag("use_bias", false);
  add_mamba_layers(decoder, Mamba2(decoder, decoder.config().count("expand") * decoder.sizes.hidden));
}

const Registration kMamba = {
    Family{.name = "Mamba",
           .classes = {"MambaForCausalLM"},
           .model_types = {"mamba"},
           .architectures = {"mamba"},
           .convert = mamba1},
    Architecture{.name = "mamba",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "ssm_in", "ssm_conv1d", "ssm_dt.bias", "ssm_a", "ssm_d", "ssm_out"},
                             .usual_blocks = false},
                 .lora = LoraLimits{}},
};

const Registration kFalconMamba = {
    Family{.name = "FalconMamba",
           .classes = {"FalconMambaForCausalLM"},
           .model_types = {"falcon_mamba"},
           .architectures = {"mamba"},
           .convert = falcon_mamba},
};

const Registration kMamba2 = {
    Family{.name = "Mamba-2, Codestral Mamba",
           .classes = {"Mamba2ForCausalLM"},
           .model_types = {"mamba2"},
           .architectures = {"mamba2"},
           .convert = mamba2},
    // Build 9222 loads it only with an expand of 2.
    Architecture{.name = "mamba2",
                 .tensors = {.layer = {"attn_norm", "ssm_in", "ssm_conv1d", "ssm_dt.bias", "ssm_a", "ssm_d", "ssm_out"},
                             .usual_blocks = false},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
