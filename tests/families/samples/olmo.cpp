#include "tests/families/samples/parts.h"

namespace togguf::test {
namespace {

void add_olmo_samples(FamilySamples& all) {
  const TensorList olmo = kAttention + kWholeQkNorm + kMlp +
                          TensorList{{"post_attention_layernorm.weight", {16}, {"post_attention_norm.weight"}},
                                     {"post_feedforward_layernorm.weight", {16}, {"post_ffw_norm.weight"}}};
  all.push_back({"olmo2", decoder_of("Olmo2ForCausalLM", kEnds, olmo), {{"attention.sliding_window", "absent"}}});
  all.push_back({"olmo3",
                 decoder_of("Olmo3ForCausalLM", kEnds, olmo),
                 {{"attention.sliding_window", "4096"},
                  {"attention.sliding_window_pattern", "1,1"},
                  {"rope.freq_base_swa", "500000"}}});
}

const SampleRegistration kOlmoSamples(add_olmo_samples);

}  // namespace
}  // namespace togguf::test
