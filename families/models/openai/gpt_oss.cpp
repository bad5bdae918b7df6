#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// Unsloth makes a linear layer of each expert, so that bitsandbytes can quantize it.
View stack_gpt_oss_modules(const Checkpoint& modules, uint64_t count, std::string_view name, const Shape& shape) {
  std::vector<View> parts;
  parts.reserve(count);
  for (uint64_t i = 0; i < count; ++i) parts.push_back(modules.take(fmt::format("{}.{}", i, name), shape));
  return View::stack(parts);
}

// MLX has ggml's layout.
void copy_gpt_oss_stacks(const ModuleBuilder& source, const Experts& experts, uint64_t hidden) {
  for (const std::string_view role : {"gate", "up", "down"}) {
    const Shape shape =
        role == "down" ? Shape{experts.count, hidden, experts.width} : Shape{experts.count, experts.width, hidden};
    source.copy_weight(fmt::format("ffn_{}_exps", role), fmt::format("{}_proj", role), shape);
    source.copy(fmt::format("ffn_{}_exps.bias", role), fmt::format("{}_proj.bias", role), {shape[0], shape[1]});
  }
}

// Stored as [expert, in, out], with gate and up in alternate columns. ggml wants [expert, out, in].
void add_gpt_oss_experts(const LayerBuilder& layer, const Experts& experts) {
  const Checkpoint source = layer.under("mlp.experts");
  const uint64_t hidden = layer.sizes.hidden;
  const uint64_t count = experts.count;
  const uint64_t width = experts.width;
  if (source.has("gate_proj.weight")) return copy_gpt_oss_stacks(layer.part("mlp.experts"), experts, hidden);
  const auto take_matrices = [&](const std::string& name, uint64_t in, uint64_t out) {
    const Checkpoint modules = source.under(name + "s");
    if (!modules.empty()) return stack_gpt_oss_modules(modules, count, "weight", {out, in});
    return source.take(name, {count, in, out}).transpose(1, 2);
  };
  const auto take_biases = [&](const std::string& name, uint64_t out) {
    const Checkpoint modules = source.under(name + "s");
    if (!modules.empty()) return stack_gpt_oss_modules(modules, count, "bias", {out});
    return source.take(name + "_bias", {count, out});
  };
  const View weights = take_matrices("gate_up_proj", hidden, 2 * width).reshape({count, width, 2, hidden});
  const View biases = take_biases("gate_up_proj", 2 * width).reshape({count, width, 2});
  layer.add("ffn_gate_exps.weight", weights.select(2, 0));
  layer.add("ffn_gate_exps.bias", biases.select(2, 0));
  layer.add("ffn_up_exps.weight", weights.select(2, 1));
  layer.add("ffn_up_exps.bias", biases.select(2, 1));
  layer.add("ffn_down_exps.weight", take_matrices("down_proj", width, hidden));
  layer.add("ffn_down_exps.bias", take_biases("down_proj", hidden));
}

}  // namespace

void gpt_oss(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 201088, "num_key_value_heads": 8, "head_dim": 64, "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-5, "sliding_window": 128, "attention_bias": true, "num_local_experts": 128,
    "num_experts_per_tok": 4, "rope_theta": 150000,
    "rope_parameters": {"rope_type": "yarn", "factor": 32, "original_max_position_embeddings": 4096, "truncate": false}})";
  // The model's own activation has no name in hidden_act.
  const DecoderBuilder decoder(source, model, "gpt-oss", {.defaults = kDefaults, .activation = Activation::unchecked});
  decoder.config().require_number("swiglu_limit", 7);
  decoder.config().require_number("swiglu_alpha", 1.702);
  const bool bias = decoder.config().flag("attention_bias");
  const Experts experts = declare_experts(decoder, "intermediate_size");
  add_sliding_window(decoder, sliding_layers(decoder, 2), 2);
  add_rope(decoder, {.inexact_yarn = true});
  add_embeddings(decoder, {.head = Head::required});

  for (const LayerBuilder& layer : decoder.layers()) {
    layer.add_norm("attn_norm", "input_layernorm");
    add_attention(layer, {.qkv_bias = bias});
    layer.copy_or_zeros("attn_output.bias", "self_attn.o_proj.bias", {layer.sizes.hidden}, bias);
    layer.copy("attn_sinks.weight", "self_attn.sinks", {layer.sizes.heads});
    layer.add_norm("post_attention_norm", "post_attention_layernorm");
    layer.copy_weight_and_bias("ffn_gate_inp",
                               layer.has("mlp.router.linear.weight") ? "mlp.router.linear" : "mlp.router",
                               {experts.count, layer.sizes.hidden});
    add_gpt_oss_experts(layer, experts);
  }
}

const Registration kGptOss = {
    Family{.name = "gpt-oss",
           .kind = FamilyKind::moe,
           .classes = {"GptOssForCausalLM"},
           .model_types = {"gpt_oss"},
           .architectures = {"gpt-oss"},
           .convert = gpt_oss},
    Architecture{
        .name = "gpt-oss",
        .oldest_build = kOldestBuild,
        .tensors = {.model = {"output_norm", "output"},
                    .layer = {"attn_norm", "attn_output", "attn_sinks", "post_attention_norm", "ffn_gate_inp.bias",
                              "ffn_gate_exps.bias", "ffn_up_exps.bias", "ffn_down_exps.bias"}},
        .lora = LoraLimits{},
        .ollama = {.engine = OllamaEngine::own}},
};

}  // namespace togguf::families
