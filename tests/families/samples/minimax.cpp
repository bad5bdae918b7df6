#include "tests/families/samples/parts.h"

namespace togguf::test {
namespace {

void add_minimax_samples(FamilySamples& all) {
  all.push_back({"minimax_m2",
                 sparse_decoder_of("MiniMaxM2ForCausalLM",
                                   kNorms + kAttention + kWholeQkNorm + kNumberedExperts +
                                       TensorList{{"mlp.e_score_correction_bias", {4}, {"exp_probs_b.bias"}}})
                     .config(kNarrowExperts)
                     .config(R"("rotary_dim": 4)")
                     .renamed("mlp.", "block_sparse_moe."),
                 {{"rope.dimension_count", "4"}, {"expert_gating_func", "2"}}});
}

const SampleRegistration kMinimaxSamples(add_minimax_samples);

}  // namespace
}  // namespace togguf::test
