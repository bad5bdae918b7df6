#include "tests/families/samples/parts.h"

namespace togguf::test {
namespace {

void add_lfm_samples(FamilySamples& all) {
  const auto lfm2 = [](std::string_view architecture) {
    return decoder_of(
               architecture,
               {{"model.embed_tokens.weight", {32, 16}, {"token_embd.weight"}},
                {"model.embedding_norm.weight", {16}, {"token_embd_norm.weight"}}},
               {{"operator_norm.weight", {16}, {"attn_norm.weight"}}, {"ffn_norm.weight", {16}, {"ffn_norm.weight"}}})
        .layers({0}, {{"conv.in_proj.weight", {48, 16}, {"shortconv.in_proj.weight"}},
                      {"conv.conv.weight", {16, 1, 3}, {"shortconv.conv.weight"}},
                      {"conv.out_proj.weight", {16, 16}, {"shortconv.out_proj.weight"}}})
        .layers({1}, renamed(kAttention, "o_proj", "out_proj") + renamed(kQkNorm, "_norm", "_layernorm"));
  };
  const TensorList numbered = {{"mlp.w1.weight", {24, 16}, {"ffn_gate.weight"}},
                               {"mlp.w3.weight", {24, 16}, {"ffn_up.weight"}},
                               {"mlp.w2.weight", {16, 24}, {"ffn_down.weight"}}};
  all.push_back({"lfm2",
                 lfm2("Lfm2ForCausalLM")
                     .layers(kBoth, numbered)
                     .renamed("mlp.", "feed_forward.")
                     .config(R"("full_attn_idxs": [1], "block_ff_dim": 32, "block_multiple_of": 8)"),
                 {{"attention.head_count_kv", "0,1"}, {"feed_forward_length", "24"}, {"shortconv.l_cache", "3"}}});
  all.push_back(
      {"lfm2_moe",
       lfm2("Lfm2MoeForCausalLM")
           .layers({0}, numbered)
           .layers({1}, kNumberedExperts + TensorList{{"mlp.expert_bias", {4}, {"exp_probs_b.bias"}}})
           .renamed("mlp.", "feed_forward.")
           .config(kExpertConfig)
           .config(R"("layer_types": ["conv", "full_attention"], "num_dense_layers": 1)"),
       {{"attention.head_count_kv", "0,1"}, {"leading_dense_block_count", "1"}, {"expert_gating_func", "2"}}});
}

void add_lfm_towers(TowerSamples& all) {
  all.push_back(
      {"lfm2_vl",
       with_siglip(sample("lfm2").wrapped("Lfm2VlForConditionalGeneration"))
           .config(R"("projector_hidden_size": 10)")
           .tensors(biased({{"vision_tower.vision_model.embeddings.patch_embedding", {8, 12}, {"v.patch_embd"}}}))
           .tensors(biased({{"layer_norm", {32}, {"mm.input_norm"}},
                            {"linear_1", {10, 32}, {"mm.1"}},
                            {"linear_2", {16, 10}, {"mm.2"}}}),
                    "multi_modal_projector."),
       kTowerSizes + R"(, "num_patches": 16)",
       {{"projector_type", "lfm2"}, {"vision.projector.scale_factor", "2"}}});
}

const SampleRegistration kLfmSamples(add_lfm_samples, add_lfm_towers);

}  // namespace
}  // namespace togguf::test
