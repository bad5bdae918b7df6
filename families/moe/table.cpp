#include "families/registry.h"

namespace togguf::families {

Convert deepseek_v2, deepseek_v3, glm4_moe, glm4_moe_lite, gpt_oss, llama4, minimax_m2, mixtral, qwen2_moe, qwen3_moe;

std::vector<Family> moe_families() {
  return {
      {"DeepSeek V2", {"DeepseekV2ForCausalLM"}, {"deepseek_v2"}, "deepseek2", deepseek_v2},
      {"DeepSeek V3 and R1, Kimi K2", {"DeepseekV3ForCausalLM"}, {"deepseek_v3", "kimi_k2"}, "deepseek2", deepseek_v3},
      {"GLM-4 MoE", {"Glm4MoeForCausalLM"}, {"glm4_moe"}, "glm4moe", glm4_moe},
      {"GLM-4 MoE Lite", {"Glm4MoeLiteForCausalLM"}, {"glm4_moe_lite"}, "deepseek2", glm4_moe_lite},
      {"gpt-oss", {"GptOssForCausalLM"}, {"gpt_oss"}, "gpt-oss", gpt_oss},
      {"Llama 4", {"Llama4ForCausalLM", "Llama4ForConditionalGeneration"}, {"llama4_text", "llama4"}, "llama4", llama4},
      {"MiniMax M2", {"MiniMaxM2ForCausalLM"}, {"minimax_m2"}, "minimax-m2", minimax_m2},
      {"Mixtral", {"MixtralForCausalLM"}, {"mixtral"}, "llama", mixtral},
      {"Qwen2-MoE", {"Qwen2MoeForCausalLM"}, {"qwen2_moe"}, "qwen2moe", qwen2_moe},
      {"Qwen3-MoE", {"Qwen3MoeForCausalLM"}, {"qwen3_moe"}, "qwen3moe", qwen3_moe},
  };
}

}  // namespace togguf::families
