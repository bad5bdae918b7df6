#include "base/text.h"
#include "tests/families/samples/parts.h"

namespace togguf::test {
namespace {

void add_mistral_samples(FamilySamples& all) {
  all.push_back({"mistral",
                 decoder_of("MistralForCausalLM", kEnds, kLlamaBlock).config(R"("sliding_window": null)"),
                 {{"context_length", "131072"}}});
  all.push_back({"ministral3",
                 decoder_of("Ministral3ForCausalLM", kEnds, kLlamaBlock),
                 {{"rope.freq_base", "1e+06"},
                  {"rope.scaling.factor", "16"},
                  {"rope.scaling.yarn_log_multiplier", "1"},
                  {"rope.scaling.attn_factor", "absent"},
                  {"attention.temperature_scale", "0.1"}}});
  all.push_back(
      {"mixtral",
       sparse_decoder_of("MixtralForCausalLM", kNorms + kAttention + kNumberedExperts)
           .config(kNarrowExperts)
           .renamed("mlp.", "block_sparse_moe."),
       {{"expert_count", "4"}, {"expert_used_count", "2"}, {"feed_forward_length", "6"}, {"rope.freq_base", "1e+06"}}});
}

void add_mistral_towers(TowerSamples& all) {
  all.push_back({"mistral3",
                 sample("ministral3")
                     .config(R"("model_type": "ministral3")")
                     .wrapped("Mistral3ForConditionalGeneration")
                     .tensors({{"attention_norm.weight", {16}, {"ln1.weight"}},
                               {"ffn_norm.weight", {16}, {"ln2.weight"}},
                               {"attention.q_proj.weight", {16, 16}, {"attn_q.weight"}},
                               {"attention.k_proj.weight", {16, 16}, {"attn_k.weight"}},
                               {"attention.v_proj.weight", {16, 16}, {"attn_v.weight"}},
                               {"attention.o_proj.weight", {16, 16}, {"attn_out.weight"}},
                               {"feed_forward.gate_proj.weight", {12, 16}, {"ffn_gate.weight"}},
                               {"feed_forward.up_proj.weight", {12, 16}, {"ffn_up.weight"}},
                               {"feed_forward.down_proj.weight", {16, 12}, {"ffn_down.weight"}}},
                              "vision_tower.transformer.layers.0.", "v.blk.0.")
                     .tensors({{"patch_conv.weight", {16, 3, 2, 2}, {"v.patch_embd.weight"}},
                               {"ln_pre.weight", {16}, {"v.pre_ln.weight"}}},
                              "vision_tower.")
                     .tensors({{"norm.weight", {16}, {"mm.input_norm.weight"}},
                               {"patch_merger.merging_layer.weight", {16, 64}, {"mm.patch_merger.weight"}},
                               {"linear_1.weight", {16, 16}, {"mm.1.weight"}},
                               {"linear_2.weight", {16, 16}, {"mm.2.weight"}}},
                              "multi_modal_projector."),
                 replace_all(kTowerSizes, R"("hidden_size": 8)", R"("hidden_size": 16)"),
                 {{"projector_type", "pixtral"},
                  {"vision.spatial_merge_size", "2"},
                  {"vision.attention.layer_norm_epsilon", "1e-05"}}});
}

const SampleRegistration kMistralSamples(add_mistral_samples, add_mistral_towers);

}  // namespace
}  // namespace togguf::test
