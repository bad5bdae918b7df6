#include "tests/families/samples/parts.h"

namespace togguf::test {
namespace {

void add_cohere_samples(FamilySamples& all) {
  const TensorList cohere = TensorList{{"input_layernorm.weight", {16}, {"attn_norm.weight"}}} + kAttention + kMlp;
  all.push_back({"command_r",
                 decoder_of("CohereForCausalLM", kTiedEnds, cohere).config(R"("model_max_length": 9000)"),
                 {{"logit_scale", "0.0625"},
                  {"attention.layer_norm_epsilon", "1e-05"},
                  {"context_length", "9000"},
                  {"rope.scaling.type", "none"}}});
  all.push_back({"command_r7b",
                 decoder_of("Cohere2ForCausalLM", kTiedEnds, cohere).config(R"("sliding_window_pattern": 2)"),
                 {{"attention.sliding_window", "4096"}, {"attention.sliding_window_pattern", "2"}}});
}

const SampleRegistration kCohereSamples(add_cohere_samples);

}  // namespace
}  // namespace togguf::test
