#include "families/registry.h"

namespace togguf::families {

Convert deepseek_ocr, glm_ocr, lfm2, nemotron_h, qwen2_5_vl, qwen3_vl, qwen3_vl_moe;

// The architectures that exist only with a tower. projector.cpp lists the towers.
std::vector<Family> vision_families() {
  return {
      {"DeepSeek-OCR", {"DeepseekOCRForCausalLM"}, {}, "deepseek2-ocr", deepseek_ocr},
      {"GLM-OCR", {"GlmOcrForConditionalGeneration"}, {"glm_ocr"}, "glm4", glm_ocr},
      {"LFM2-VL", {"Lfm2VlForConditionalGeneration"}, {"lfm2_vl"}, "lfm2", lfm2},
      {"Nemotron Nano VL", {"NemotronH_Nano_VL_V2"}, {"NemotronH_Nano_VL_V2"}, "nemotron_h", nemotron_h},
      {"Qwen2.5-VL", {"Qwen2_5_VLForConditionalGeneration"}, {"qwen2_5_vl"}, "qwen2vl", qwen2_5_vl},
      {"Qwen3-VL", {"Qwen3VLForConditionalGeneration"}, {"qwen3_vl"}, "qwen3vl", qwen3_vl},
      {"Qwen3-VL-MoE", {"Qwen3VLMoeForConditionalGeneration"}, {"qwen3_vl_moe"}, "qwen3vlmoe", qwen3_vl_moe},
  };
}

}  // namespace togguf::families
