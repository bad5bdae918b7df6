#include "families/registry.h"

namespace togguf::families {

Convert gpt2, llama, mistral, qwen2, qwen3;

std::vector<Family> dense_families() {
  return {
      {"GPT-2", {"GPT2LMHeadModel", "GPT2Model"}, {"gpt2"}, "gpt2", gpt2},
      {"Llama 2 and 3, SmolLM", {"LlamaForCausalLM", "LLaMAForCausalLM"}, {"llama"}, "llama", llama},
      {"Mistral", {"MistralForCausalLM"}, {"mistral"}, "llama", mistral},
      {"Qwen2 and 2.5", {"Qwen2ForCausalLM"}, {"qwen2"}, "qwen2", qwen2},
      {"Qwen3", {"Qwen3ForCausalLM"}, {"qwen3"}, "qwen3", qwen3},
  };
}

}  // namespace togguf::families
