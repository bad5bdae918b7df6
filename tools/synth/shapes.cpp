// The configs and tensors of the models that synth imitates.

#include <algorithm>
#include <array>

#include "base/text.h"
#include "tools/synth/blueprint.h"

namespace togguf::tools {
namespace {

constexpr uint32_t kMostSynthLayers = 256;
constexpr uint32_t kMostSynthExperts = 1024;  // as in llama.cpp
constexpr uint32_t kLeastSynthVocabulary = 288;
constexpr uint32_t kMostSynthVocabulary = 1 << 20;

struct ModelShape {
  SynthShape about;
  void (*draw)(const ModelShape& shape, Blueprint& model);
  Storage storage;
  uint32_t layers, experts, experts_used, vocabulary;
  uint64_t hidden, heads, kv_heads, head_size, expert_width, dense_width;
  uint64_t shard_size = 5'000'000'000;
};

std::string layer_prefix(uint32_t layer) { return fmt::format("model.layers.{}.", layer); }

void draw_common(const ModelShape& shape, std::string_view architecture, std::string_view type, Blueprint& model) {
  model.set("architectures", fmt::format("[\"{}\"]", architecture));
  model.set_text("model_type", type);
  model.set_text("torch_dtype", "bfloat16");
  model.set_text("hidden_act", "silu");
  model.set("hidden_size", shape.hidden);
  model.set("num_hidden_layers", model.layers);
  model.set("num_attention_heads", shape.heads);
  model.set("num_key_value_heads", shape.kv_heads);
  model.set("num_experts_per_tok", std::min(shape.experts_used, model.experts));
  model.set("vocab_size", model.vocabulary);
  model.set("bos_token_id", model.vocabulary - std::size(kSynthSpecialTokens));
  model.set("eos_token_id", model.vocabulary - 1);
  model.set("tie_word_embeddings", false);
  model.add("model.embed_tokens.weight", {model.vocabulary, shape.hidden});
  model.add("model.norm.weight", {shape.hidden}, Noise::norms);
  model.add("lm_head.weight", {model.vocabulary, shape.hidden});
}

void draw_norms(const ModelShape& shape, const std::string& layer, Blueprint& model) {
  model.add(layer + "input_layernorm.weight", {shape.hidden}, Noise::norms);
  model.add(layer + "post_attention_layernorm.weight", {shape.hidden}, Noise::norms);
}

void draw_attention(const ModelShape& shape, const std::string& layer, bool biased, Blueprint& model) {
  const auto projection = [&](const char* name, uint64_t outputs, uint64_t inputs) {
    model.add_linear(layer + "self_attn." + name, outputs, inputs);
    if (biased) model.add(layer + "self_attn." + name + ".bias", {outputs});
  };
  draw_norms(shape, layer, model);
  projection("q_proj", shape.heads * shape.head_size, shape.hidden);
  projection("k_proj", shape.kv_heads * shape.head_size, shape.hidden);
  projection("v_proj", shape.kv_heads * shape.head_size, shape.hidden);
  projection("o_proj", shape.hidden, shape.heads * shape.head_size);
}

void draw_mlp(const ModelShape& shape, const std::string& prefix, uint64_t width, Storage as, Blueprint& model) {
  model.add_linear(prefix + "gate_proj", width, shape.hidden, as);
  model.add_linear(prefix + "up_proj", width, shape.hidden, as);
  model.add_linear(prefix + "down_proj", shape.hidden, width, as);
}

void draw_separate_experts(const ModelShape& shape, const std::string& layer, Blueprint& model) {
  model.add_linear(layer + "mlp.gate", model.experts, shape.hidden);
  for (uint32_t expert = 0; expert < model.experts; ++expert) {
    draw_mlp(shape, fmt::format("{}mlp.experts.{}.", layer, expert), shape.expert_width, model.storage, model);
  }
}

void draw_qwen3_moe(const ModelShape& shape, Blueprint& model) {
  draw_common(shape, "Qwen3MoeForCausalLM", "qwen3_moe", model);
  model.set("head_dim", shape.head_size);
  model.set("intermediate_size", shape.dense_width);
  model.set("moe_intermediate_size", shape.expert_width);
  model.set("num_experts", model.experts);
  model.set("norm_topk_prob", true);
  model.set("max_position_embeddings", 40960);
  model.set("rms_norm_eps", 1e-6);
  model.set("rope_theta", "1000000.0");
  for (uint32_t index = 0; index < model.layers; ++index) {
    const std::string layer = layer_prefix(index);
    draw_attention(shape, layer, false, model);
    model.add(layer + "self_attn.q_norm.weight", {shape.head_size}, Noise::norms);
    model.add(layer + "self_attn.k_norm.weight", {shape.head_size}, Noise::norms);
    draw_separate_experts(shape, layer, model);
  }
}

// DeepSeek-V3's architecture, which Kimi K2 shares. A cut keeps at least one layer of experts.
void draw_latent_layers(const ModelShape& shape, uint32_t dense_layers, uint32_t predictors, Blueprint& model) {
  constexpr uint64_t kQueryRank = 1536;
  constexpr uint64_t kValueRank = 512;
  constexpr uint64_t kRotated = 64;
  dense_layers = std::min(dense_layers, model.layers - 1);
  model.set("q_lora_rank", kQueryRank);
  model.set("kv_lora_rank", kValueRank);
  model.set("qk_rope_head_dim", kRotated);
  model.set("qk_nope_head_dim", shape.head_size);
  model.set("v_head_dim", shape.head_size);
  model.set("intermediate_size", shape.dense_width);
  model.set("moe_intermediate_size", shape.expert_width);
  model.set("n_routed_experts", model.experts);
  model.set("n_shared_experts", 1);
  model.set("first_k_dense_replace", dense_layers);
  model.set("num_nextn_predict_layers", predictors);
  model.set("norm_topk_prob", true);
  model.set_text("scoring_func", "sigmoid");
  model.set_text("topk_method", "noaux_tc");
  model.set("rms_norm_eps", 1e-6);

  // The INT4 release quantizes only the routed experts.
  const Storage as = model.storage == Storage::fp8 ? Storage::fp8 : Storage::bf16;
  for (uint32_t index = 0; index < model.layers + predictors; ++index) {
    const std::string layer = layer_prefix(index);
    draw_norms(shape, layer, model);
    model.add_linear(layer + "self_attn.q_a_proj", kQueryRank, shape.hidden, as);
    model.add(layer + "self_attn.q_a_layernorm.weight", {kQueryRank}, Noise::norms);
    model.add_linear(layer + "self_attn.q_b_proj", shape.heads * (shape.head_size + kRotated), kQueryRank, as);
    model.add_linear(layer + "self_attn.kv_a_proj_with_mqa", kValueRank + kRotated, shape.hidden, as);
    model.add(layer + "self_attn.kv_a_layernorm.weight", {kValueRank}, Noise::norms);
    model.add_linear(layer + "self_attn.kv_b_proj", shape.heads * 2 * shape.head_size, kValueRank, as);
    model.add_linear(layer + "self_attn.o_proj", shape.hidden, shape.heads * shape.head_size, as);
    if (index < dense_layers) {
      draw_mlp(shape, layer + "mlp.", shape.dense_width, as, model);
      continue;
    }
    model.add(layer + "mlp.gate.e_score_correction_bias", {model.experts}, Noise::biases);
    draw_mlp(shape, layer + "mlp.shared_experts.", shape.expert_width, as, model);
    draw_separate_experts(shape, layer, model);
    if (index < model.layers) continue;
    for (const char* norm : {"enorm", "hnorm", "shared_head.norm"}) {
      model.add(layer + norm + ".weight", {shape.hidden}, Noise::norms);
    }
    model.add_linear(layer + "eh_proj", shape.hidden, 2 * shape.hidden);
    model.add_linear(layer + "embed_tokens", model.vocabulary, shape.hidden);
    model.add_linear(layer + "shared_head.head", model.vocabulary, shape.hidden);
  }
}

void draw_deepseek_v3(const ModelShape& shape, Blueprint& model) {
  draw_common(shape, "DeepseekV3ForCausalLM", "deepseek_v3", model);
  const bool grouped = model.experts >= 16 && model.experts % 8 == 0;
  model.set("n_group", grouped ? 8 : 1);
  model.set("topk_group", grouped ? 4 : 1);
  model.set("routed_scaling_factor", 2.5);
  model.set("max_position_embeddings", 163840);
  model.set("rope_theta", "10000.0");
  model.set("rope_scaling", R"({"type": "yarn", "factor": 40, "beta_fast": 32, "beta_slow": 1, "mscale": 1.0, )"
                            R"("mscale_all_dim": 1.0, "original_max_position_embeddings": 4096})");
  if (model.storage == Storage::fp8) {
    model.set("quantization_config", R"({"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic", )"
                                     R"("weight_block_size": [128, 128]})");
  }
  draw_latent_layers(shape, 3, model.layers == shape.layers ? 1 : 0, model);
}

void draw_kimi_k2(const ModelShape& shape, Blueprint& model) {
  draw_common(shape, "DeepseekV3ForCausalLM", "kimi_k2", model);
  model.set("n_group", 1);
  model.set("topk_group", 1);
  model.set("routed_scaling_factor", 2.827);
  model.set("max_position_embeddings", 262144);
  model.set("rope_theta", "50000.0");
  model.set("rope_scaling", R"({"type": "yarn", "factor": 64, "beta_fast": 1, "beta_slow": 1, "mscale": 1.0, )"
                            R"("mscale_all_dim": 1.0, "original_max_position_embeddings": 4096})");
  if (model.storage == Storage::int4) {
    model.set(
        "quantization_config",
        R"({"quant_method": "compressed-tensors", "format": "pack-quantized", )"
        R"("quantization_status": "compressed", "config_groups": {"group_0": {"targets": ["re:.*\\.experts\\..*"], )"
        R"("weights": {"type": "int", "num_bits": 4, "strategy": "group", "group_size": 32, "symmetric": true}}}})");
  }
  draw_latent_layers(shape, 1, 0, model);
}

void draw_llama4(const ModelShape& shape, Blueprint& model) {
  draw_common(shape, "Llama4ForCausalLM", "llama4_text", model);
  model.least_runnable_layers = 4;
  const uint32_t step = std::min(2U, model.layers);
  model.set("head_dim", shape.head_size);
  model.set("intermediate_size", shape.expert_width);
  model.set("intermediate_size_mlp", shape.dense_width);
  model.set("num_local_experts", model.experts);
  model.set("interleave_moe_layer_step", step);
  model.set("use_qk_norm", model.experts != 128);  // llama.cpp infers it from the number of experts
  model.set("attention_chunk_size", 8192);
  model.set("max_position_embeddings", 1048576);
  model.set("rms_norm_eps", 1e-5);
  model.set("rope_theta", "500000.0");
  for (uint32_t index = 0; index < model.layers; ++index) {
    draw_attention(shape, layer_prefix(index), false, model);
    const std::string mlp = layer_prefix(index) + "feed_forward.";
    if ((index + 1) % step != 0) {
      draw_mlp(shape, mlp, shape.dense_width, Storage::bf16, model);
      continue;
    }
    model.add_linear(mlp + "router", model.experts, shape.hidden);
    draw_mlp(shape, mlp + "shared_expert.", shape.expert_width, Storage::bf16, model);
    model.add_fused_experts(mlp + "experts.gate_up_proj", 2 * shape.expert_width, shape.hidden);
    model.add_fused_experts(mlp + "experts.down_proj", shape.hidden, shape.expert_width);
  }
}

void draw_gpt_oss(const ModelShape& shape, Blueprint& model) {
  draw_common(shape, "GptOssForCausalLM", "gpt_oss", model);
  model.least_runnable_layers = 2;
  model.set("head_dim", shape.head_size);
  model.set("intermediate_size", shape.expert_width);
  model.set("num_local_experts", model.experts);
  model.set("attention_bias", true);
  model.set("sliding_window", 128);
  model.set("swiglu_limit", "7.0");
  model.set("max_position_embeddings", 131072);
  model.set("rms_norm_eps", 1e-5);
  model.set("rope_theta", "150000.0");
  model.set("rope_scaling", R"({"rope_type": "yarn", "factor": 32.0, "beta_fast": 32.0, "beta_slow": 1.0, )"
                            R"("original_max_position_embeddings": 4096, "truncate": false})");
  if (model.storage == Storage::mxfp4) model.set("quantization_config", R"({"quant_method": "mxfp4"})");
  std::vector<std::string> layer_types;
  for (uint32_t index = 0; index < model.layers; ++index) {
    const std::string layer = layer_prefix(index);
    layer_types.emplace_back(index % 2 == 0 ? R"("sliding_attention")" : R"("full_attention")");
    draw_attention(shape, layer, true, model);
    model.add(layer + "self_attn.sinks", {shape.heads});
    model.add_linear(layer + "mlp.router", model.experts, shape.hidden);
    model.add(layer + "mlp.router.bias", {model.experts});
    model.add_fused_experts(layer + "mlp.experts.gate_up_proj", 2 * shape.expert_width, shape.hidden);
    model.add(layer + "mlp.experts.gate_up_proj_bias", {model.experts, 2 * shape.expert_width});
    model.add_fused_experts(layer + "mlp.experts.down_proj", shape.hidden, shape.expert_width);
    model.add(layer + "mlp.experts.down_proj_bias", {model.experts, shape.hidden});
  }
  model.set("layer_types", "[" + join(layer_types) + "]");
}

// clang-format off
constexpr std::array<ModelShape, 8> kModelShapes = {{
    // layers, experts, experts used, vocabulary, hidden, heads, key-value heads, head size, expert and dense widths
    {{"small", "a Qwen3-MoE of 460 MB"}, draw_qwen3_moe, Storage::bf16,
     4, 32, 4, 8192, 1024, 8, 2, 128, 512, 2048, 200'000'000},
    {{"tiny", "a Qwen3-MoE of 8 MB"}, draw_qwen3_moe, Storage::bf16,
     2, 8, 2, 512, 256, 4, 2, 64, 256, 512, 3'000'000},
    {{"qwen3-30b-a3b", "BF16, 61 GB"}, draw_qwen3_moe, Storage::bf16,
     48, 128, 8, 151936, 2048, 32, 4, 128, 768, 6144, 4'000'000'000},
    {{"qwen3-235b", "BF16, 470 GB"}, draw_qwen3_moe, Storage::bf16,
     94, 128, 8, 151936, 4096, 64, 4, 128, 1536, 12288, 4'000'000'000},
    {{"deepseek-v3", "FP8, 689 GB"}, draw_deepseek_v3, Storage::fp8,
     61, 256, 8, 129280, 7168, 128, 128, 128, 2048, 18432, 4'250'000'000},
    {{"kimi-k2", "INT4 experts, 594 GB"}, draw_kimi_k2, Storage::int4,
     61, 384, 8, 163840, 7168, 64, 64, 128, 2048, 18432, 9'800'000'000},
    {{"llama4-maverick", "BF16 with fused, transposed experts, 801 GB"}, draw_llama4, Storage::bf16,
     48, 128, 1, 202048, 5120, 40, 8, 128, 8192, 16384, 22'000'000'000},
    {{"gpt-oss-120b", "MXFP4 experts, 65 GB"}, draw_gpt_oss, Storage::mxfp4,
     36, 128, 4, 201088, 2880, 64, 8, 64, 2880, 0, 4'700'000'000},
}};
// clang-format on

const ModelShape& model_shape(std::string_view name) {
  std::vector<std::string> names;
  for (const ModelShape& shape : kModelShapes) {
    if (shape.about.name == lower_case(name)) return shape;
    names.emplace_back(shape.about.name);
  }
  throw UsageError("there is no shape named {}; choose from {}", name, join(names));
}

uint32_t count_within(std::string_view what, uint32_t count, uint32_t least, uint32_t most) {
  if (count < least || count > most) throw UsageError("{} must be from {} to {}, not {}", what, least, most, count);
  return count;
}

}  // namespace

std::vector<SynthShape> synth_shapes() {
  std::vector<SynthShape> shapes(kModelShapes.size());
  std::ranges::transform(kModelShapes, shapes.begin(), &ModelShape::about);
  return shapes;
}

Blueprint draw_blueprint(const SynthOptions& options) {
  const ModelShape& shape = model_shape(options.shape);
  const SynthFormat* format = options.format ? &synth_format(*options.format) : nullptr;
  if (format != nullptr && options.bf16) throw UsageError("the experts cannot be both BF16 and {}", format->about.name);
  if (format != nullptr && (shape.draw == draw_llama4 || shape.draw == draw_gpt_oss)) {
    throw UsageError("{} has fused experts, which synth does not write as {}", shape.about.name, format->about.name);
  }
  const Storage released = options.bf16 ? Storage::bf16 : shape.storage;
  const auto with_layers = [&](uint32_t layers) {
    Blueprint model{
        .layers = count_within("the layers", layers, 1, kMostSynthLayers),
        .experts = count_within("the experts", options.experts.value_or(shape.experts), 2, kMostSynthExperts),
        .vocabulary = count_within("the vocabulary", options.vocabulary.value_or(shape.vocabulary),
                                   kLeastSynthVocabulary, kMostSynthVocabulary),
        .storage = format != nullptr ? Storage::chosen_format : released,
        .format = format,
        .shard_size = options.shard_size.value_or(shape.shard_size)};
    shape.draw(shape, model);
    if (format != nullptr) model.set("quantization_config", format->config);
    return model;
  };
  if (options.size && options.layers) throw UsageError(Code{"size-with-layers"}, "a size chooses the layers itself");
  if (!options.size) return with_layers(options.layers.value_or(shape.layers));

  uint32_t fewer = 1;
  uint32_t more = kMostSynthLayers;
  if (const uint64_t most = with_layers(more).bytes(); *options.size > most) {
    throw UsageError(Code{"shape-too-narrow"}, "{} reaches only {} with {} layers", shape.about.name,
                     format_bytes(most), more);
  }
  while (more - fewer > 1) {
    const uint32_t middle = (fewer + more) / 2;
    (with_layers(middle).bytes() < *options.size ? fewer : more) = middle;
  }
  return with_layers(2 * *options.size <= with_layers(fewer).bytes() + with_layers(more).bytes() ? fewer : more);
}

}  // namespace togguf::tools
