#include <algorithm>

#include "families/models/inkling/inkling2.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

struct InklingLoop {
  uint32_t start;
  uint32_t end;
  uint32_t gate_rank;
};

// The releases keep these under loop_config.
InklingLoop declare_inkling_loop(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  const Json released = config.find("loop_config").value_or(Json());
  const auto setting = [&](std::string_view own, std::string_view key) {
    return released.has(own) ? released.at(own) : config.at(key);
  };
  const Json end = setting("core_end", "loop_layer_index_end");
  const Json passes = setting("num_passes", "loop_num_passes");
  const InklingLoop loop = {.start = as_count(setting("core_start", "loop_layer_index_start")),
                            .end = as_count(end),
                            .gate_rank = as_count(setting("gate_rank", "loop_gate_rank"))};
  const uint32_t block = config.count("n_layers_per_attn_res_block");
  if (loop.start >= loop.end || loop.end > decoder.layer_count() || loop.start % block != 0 || loop.end % block != 0) {
    throw end.error("and the loop's start should enclose whole blocks of the model's layers");
  }
  const uint64_t repeated = uint64_t{as_count(passes) - 1} * (loop.end - loop.start);
  if (repeated == 0 || decoder.layer_count() + repeated > kMaxLayers) {
    throw passes.error(fmt::format("is {}, but llama.cpp needs 2 or more, and runs at most {} layers in all",
                                   as_count(passes), kMaxLayers));
  }
  config.require_number("rms_norm_eps", 1e-6);  // which llama.cpp has built into the gates
  decoder.set("loop.varying", released.get("is_varloop", false));
  decoder.set("loop.start", loop.start);
  decoder.set("loop.end", loop.end);
  decoder.set("loop.count", as_count(passes));
  decoder.set("loop.gate_rank", loop.gate_rank);
  return loop;
}

uint64_t inkling2_repeated_layers(const Metadata& metadata) {
  const uint64_t start = count_or_zero(metadata, "loop.start");
  const uint64_t core = std::max(count_or_zero(metadata, "loop.end"), start) - start;
  return core * (std::max<uint64_t>(count_or_zero(metadata, "loop.count"), 1) - 1);
}

Architecture inkling2_loop_record() {
  Architecture record = inkling2_record("inkling2_loop");
  record.lora.reset();
  record.mix.repeated_layers = inkling2_repeated_layers;
  return record;
}

}  // namespace

// The middle layers run several times. From the second pass on, gates mix the last pass into each of their inputs.
void inkling2_loop(const Checkpoint& source, Model& model) {
  const DecoderBuilder decoder = inkling2_decoder(source, model, "inkling2_loop", R"({
    "vocab_size": 201024, "unpadded_vocab_size": 200058, "num_key_value_heads": 8, "head_dim": 128,
    "max_position_embeddings": 1048576, "rms_norm_eps": 1e-6, "sliding_window_size": 1024, "d_rel": 16,
    "rel_extent": 1024, "log_scaling_n_floor": 8192, "log_scaling_alpha": 0.1, "conv_kernel_size": 4,
    "qk_l2_clip_threshold": 22.627416997969522, "rel_l2_clip_threshold": 8, "n_layers_per_attn_res_block": 6,
    "n_routed_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 1152, "route_scale": 8,
    "mlp_gate_softcap": 4, "mlp_up_softcap": 25, "final_logit_softcapping": 30, "loop_layer_index_start": 6,
    "loop_layer_index_end": 18, "loop_num_passes": 3, "loop_gate_rank": 64})");
  const InklingLoop loop = declare_inkling_loop(decoder);
  const uint64_t hidden = decoder.sizes.hidden;
  // Two rows for each layer: the query's and the experts' in one, the key's and the value's in the other.
  const Shape pairs = {uint64_t{2} * (loop.end - loop.start), hidden};
  const View outer = decoder.take("middle_cycle_cross_pass_queries", pairs);
  const View inner = decoder.take("middle_cycle_cross_pass_kv_queries", pairs);

  for (uint32_t index = loop.start; index < loop.end; ++index) {
    const LayerBuilder layer = decoder.layer(index);
    const uint64_t row = uint64_t{2} * (index - loop.start);
    layer.add("loop_msg_query.weight",
              View::concat({outer.slice(0, row, 1), inner.slice(0, row, 2), outer.slice(0, row + 1, 1)}),
              TensorType::F32);
    for (const auto& [name, module] : {std::pair{"q", "attn"}, {"k", "k"}, {"v", "v"}, {"ffn", "mlp"}}) {
      const ModuleBuilder gate = layer.part(fmt::format("controllers.{}", module));
      gate.copy(fmt::format("loop_{}_ctrl_down.weight", name), "down_weight", {loop.gate_rank, 2 * hidden});
      gate.copy(fmt::format("loop_{}_ctrl_gain.weight", name), "gain_weight", {hidden, loop.gate_rank});
      gate.copy(fmt::format("loop_{}_ctrl_forget.weight", name), "forget_weight", {hidden, loop.gate_rank});
    }
  }
}

const Registration kInkling2Loop = {
    Family{.name = "Inkling 2 Loop",
           .kind = FamilyKind::moe,
           .classes = {"Inkling2LoopForCausalLM", "Inkling2LoopForConditionalGeneration"},
           .model_types = {"inkling2_loop", "inkling2_loop_text"},
           .architectures = {"inkling2_loop"},
           .convert = inkling2_loop},
    inkling2_loop_record(),
};

}  // namespace togguf::families
