#include "tests/families/samples/parts.h"

namespace togguf::test {
namespace {

void add_llama_samples(FamilySamples& all) {
  all.push_back({"llama",
                 decoder_of("LlamaForCausalLM", kEnds, kLlamaBlock),
                 {{"block_count", "2"},
                  {"context_length", "2048"},
                  {"embedding_length", "16"},
                  {"feed_forward_length", "24"},
                  {"vocab_size", "32"},
                  {"attention.head_count", "2"},
                  {"attention.head_count_kv", "1"},
                  {"attention.key_length", "8"},
                  {"attention.value_length", "8"},
                  {"attention.layer_norm_rms_epsilon", "1e-06"},
                  {"rope.dimension_count", "8"},
                  {"rope.freq_base", "10000"}}});
  all.push_back(
      {"llama4",
       sparse_decoder_of("Llama4ForCausalLM", kNorms + kAttention)
           .config(kNarrowExperts)
           .config(R"("intermediate_size_mlp": 24, "interleave_moe_layer_step": 2, "attn_temperature_tuning": 4)")
           .layers({0}, kMlp)
           .layers({1}, kSharedExpert + TensorList{{"mlp.router.weight", {4, 16}, {"ffn_gate_inp.weight"}},
                                                   {"mlp.experts.gate_up_proj",
                                                    {4, 16, 12},
                                                    {"ffn_gate_exps.weight", "ffn_up_exps.weight"}},
                                                   {"mlp.experts.down_proj", {4, 6, 16}, {"ffn_down_exps.weight"}}})
           .renamed("mlp.", "feed_forward."),
       {{"feed_forward_length", "24"}, {"expert_feed_forward_length", "6"}, {"interleave_moe_layer_step", "2"}}});
}

void add_llama_towers(TowerSamples& all) {
  all.push_back({"llama4",
                 sample("llama4")
                     .wrapped("Llama4ForConditionalGeneration")
                     .tensors(biased(kSplitQkv + kPlainMlp +
                                     TensorList{{"self_attn.o_proj", {8, 8}, {"attn_out"}},
                                                {"input_layernorm", {8}, {"ln1"}},
                                                {"post_attention_layernorm", {8}, {"ln2"}}}),
                              "vision_model.model.layers.0.", "v.blk.0.")
                     .tensors(biased({{"layernorm_pre", {8}, {"v.pre_ln"}}, {"layernorm_post", {8}, {"v.post_ln"}}}) +
                                  TensorList{{"patch_embedding.linear.weight", {8, 12}, {"v.patch_embd.weight"}},
                                             {"class_embedding", {8}, {"v.class_embd"}},
                                             {"positional_embedding_vlm", {17, 8}, {"v.position_embd.weight"}},
                                             {"vision_adapter.mlp.fc1.weight", {6, 32}, {"mm.model.mlp.1.weight"}},
                                             {"vision_adapter.mlp.fc2.weight", {6, 6}, {"mm.model.mlp.2.weight"}}},
                              "vision_model.")
                     .tensors({{"multi_modal_projector.linear_1.weight", {16, 6}, {"mm.model.fc.weight"}}}),
                 kTowerSizes + R"(, "projector_input_dim": 6, "projector_output_dim": 6)",
                 {{"projector_type", "llama4"}, {"use_gelu", "1"}, {"vision.projector.scale_factor", "2"}}});
}

const SampleRegistration kLlamaSamples(add_llama_samples, add_llama_towers);

}  // namespace
}  // namespace togguf::test
