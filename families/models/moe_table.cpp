#include "families/registry.h"

namespace togguf::families {

Convert deepseek_v2, deepseek_v3, glm4_moe, glm4_moe_lite, gpt_oss, lfm2_moe, llama4, minimax_m2, mixtral, nemotron_h,
    qwen2_moe, qwen3_moe, qwen3_next, qwen3_5_moe;

std::vector<Family> moe_families() {
  return {
      {"DeepSeek V2", {"DeepseekV2ForCausalLM"}, {"deepseek_v2"}, "deepseek2", deepseek_v2},
      {"DeepSeek V3 and R1, Kimi K2", {"DeepseekV3ForCausalLM"}, {"deepseek_v3", "kimi_k2"}, "deepseek2", deepseek_v3},
      {"GLM-4 MoE", {"Glm4MoeForCausalLM"}, {"glm4_moe"}, "glm4moe", glm4_moe},
      {"GLM-4 MoE Lite", {"Glm4MoeLiteForCausalLM"}, {"glm4_moe_lite"}, "deepseek2", glm4_moe_lite},
      {"gpt-oss", {"GptOssForCausalLM"}, {"gpt_oss"}, "gpt-oss", gpt_oss},
      {"LFM2-MoE", {"Lfm2MoeForCausalLM"}, {"lfm2_moe"}, "lfm2moe", lfm2_moe},
      {"Llama 4", {"Llama4ForCausalLM", "Llama4ForConditionalGeneration"}, {"llama4_text", "llama4"}, "llama4", llama4},
      {"MiniMax M2", {"MiniMaxM2ForCausalLM"}, {"minimax_m2"}, "minimax-m2", minimax_m2},
      {"Mixtral", {"MixtralForCausalLM"}, {"mixtral"}, "llama", mixtral},
      {"Nemotron-H, dense too", {"NemotronHForCausalLM"}, {"nemotron_h"}, "nemotron_h_moe", nemotron_h},
      {"Qwen2-MoE", {"Qwen2MoeForCausalLM"}, {"qwen2_moe"}, "qwen2moe", qwen2_moe},
      {"Qwen3-MoE", {"Qwen3MoeForCausalLM"}, {"qwen3_moe"}, "qwen3moe", qwen3_moe},
      {"Qwen3-Next", {"Qwen3NextForCausalLM"}, {"qwen3_next"}, "qwen3next", qwen3_next},
      {"Qwen3.5-MoE",
       {"Qwen3_5MoeForCausalLM", "Qwen3_5MoeForConditionalGeneration"},
       {"qwen3_5_moe_text", "qwen3_5_moe"},
       "qwen35moe",
       qwen3_5_moe},
  };
}

}  // namespace togguf::families
