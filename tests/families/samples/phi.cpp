#include "tests/families/samples/parts.h"

namespace togguf::test {
namespace {

void add_phi_samples(FamilySamples& all) {
  all.push_back({"phi3",
                 decoder_of("Phi3ForCausalLM", kEnds,
                            kNorms + TensorList{{"self_attn.qkv_proj.weight", {32, 16}, {"attn_qkv.weight"}},
                                                {"self_attn.o_proj.weight", {16, 16}, {"attn_output.weight"}},
                                                {"mlp.gate_up_proj.weight", {48, 16}, {"ffn_up.weight"}},
                                                {"mlp.down_proj.weight", {16, 24}, {"ffn_down.weight"}}})
                     .config(R"("partial_rotary_factor": 0.75)"),
                 {{"rope.dimension_count", "6"},
                  {"attention.sliding_window", "0"},
                  {"rope.scaling.original_context_length", "4096"}}});
}

const SampleRegistration kPhiSamples(add_phi_samples);

}  // namespace
}  // namespace togguf::test
