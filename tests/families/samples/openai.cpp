#include "tests/families/samples/parts.h"

namespace togguf::test {
namespace {

void add_openai_samples(FamilySamples& all) {
  TinyModel gpt2("GPT2LMHeadModel");
  gpt2.config(R"("n_positions": 10)")
      .tensors({{"wte.weight", {32, 16}, {"token_embd.weight"}},
                {"wpe.weight", {10, 16}, {"position_embd.weight"}},
                {"ln_f.weight", {16}, {"output_norm.weight"}},
                {"ln_f.bias", {16}, {"output_norm.bias"}}});
  for (const int i : kBoth) {
    gpt2.tensors({{"ln_1.weight", {16}, {"attn_norm.weight"}},
                  {"ln_1.bias", {16}, {"attn_norm.bias"}},
                  {"ln_2.weight", {16}, {"ffn_norm.weight"}},
                  {"ln_2.bias", {16}, {"ffn_norm.bias"}},
                  {"attn.c_attn.weight", {16, 48}, {"attn_qkv.weight"}},
                  {"attn.c_attn.bias", {48}, {"attn_qkv.bias"}},
                  {"attn.c_proj.weight", {16, 16}, {"attn_output.weight"}},
                  {"attn.c_proj.bias", {16}, {"attn_output.bias"}},
                  {"mlp.c_fc.weight", {16, 64}, {"ffn_up.weight"}},
                  {"mlp.c_fc.bias", {64}, {"ffn_up.bias"}},
                  {"mlp.c_proj.weight", {64, 16}, {"ffn_down.weight"}},
                  {"mlp.c_proj.bias", {16}, {"ffn_down.bias"}},
                  {"attn.bias", {1, 1, 10, 10}}},
                 fmt::format("h.{}.", i), fmt::format("blk.{}.", i));
  }
  all.push_back({"gpt2",
                 gpt2,
                 {{"context_length", "10"}, {"feed_forward_length", "64"}, {"attention.layer_norm_epsilon", "1e-05"}}});
  all.push_back(
      {"gpt_oss",
       sparse_decoder_of(
           "GptOssForCausalLM",
           kPostNorms + kAttention + kQkvBias +
               TensorList{{"self_attn.o_proj.bias", {16}, {"attn_output.bias"}},
                          {"self_attn.sinks", {2}, {"attn_sinks.weight"}},
                          {"mlp.router.weight", {4, 16}, {"ffn_gate_inp.weight"}},
                          {"mlp.router.bias", {4}, {"ffn_gate_inp.bias"}},
                          {"mlp.experts.gate_up_proj", {4, 16, 12}, {"ffn_gate_exps.weight", "ffn_up_exps.weight"}},
                          {"mlp.experts.gate_up_proj_bias", {4, 12}, {"ffn_gate_exps.bias", "ffn_up_exps.bias"}},
                          {"mlp.experts.down_proj", {4, 6, 16}, {"ffn_down_exps.weight"}},
                          {"mlp.experts.down_proj_bias", {4, 16}, {"ffn_down_exps.bias"}}})
           .config(kNarrowExperts),
       {{"attention.sliding_window", "128"},
        {"rope.scaling.type", "yarn"},
        {"rope.scaling.factor", "32"},
        {"rope.freq_base", "150000"}}});
}

const SampleRegistration kOpenaiSamples(add_openai_samples);

}  // namespace
}  // namespace togguf::test
