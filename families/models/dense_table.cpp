#include "families/registry.h"

namespace togguf::families {

Convert command_r, command_r7b, gemma, gemma2, gemma3, gemma3n, gemma4, gpt2, lfm2, llama, mistral, mistral3, olmo2,
    olmo3, phi3, qwen2, qwen3, qwen3_5;

std::vector<Family> dense_families() {
  return {
      {"Command R and R+", {"CohereForCausalLM"}, {"cohere"}, "command-r", command_r},
      {"Command R7B and A", {"Cohere2ForCausalLM"}, {"cohere2"}, "cohere2", command_r7b},
      {"Gemma", {"GemmaForCausalLM"}, {"gemma"}, "gemma", gemma},
      {"Gemma 2", {"Gemma2ForCausalLM"}, {"gemma2"}, "gemma2", gemma2},
      {"Gemma 3", {"Gemma3ForCausalLM", "Gemma3ForConditionalGeneration"}, {"gemma3_text", "gemma3"}, "gemma3", gemma3},
      {"Gemma 3n",
       {"Gemma3nForCausalLM", "Gemma3nForConditionalGeneration"},
       {"gemma3n_text", "gemma3n"},
       "gemma3n",
       gemma3n},
      {"Gemma 4 and its MoE",
       {"Gemma4ForCausalLM", "Gemma4ForConditionalGeneration"},
       {"gemma4_text", "gemma4"},
       "gemma4",
       gemma4},
      {"GPT-2", {"GPT2LMHeadModel", "GPT2Model"}, {"gpt2"}, "gpt2", gpt2},
      {"LFM2", {"Lfm2ForCausalLM", "LFM2ForCausalLM"}, {"lfm2"}, "lfm2", lfm2},
      {"Llama 2 and 3, SmolLM", {"LlamaForCausalLM", "LLaMAForCausalLM"}, {"llama"}, "llama", llama},
      {"Mistral", {"MistralForCausalLM"}, {"mistral"}, "llama", mistral},
      {"Mistral 3, Ministral 3",
       {"Mistral3ForConditionalGeneration", "Ministral3ForCausalLM"},
       {"mistral3", "ministral3"},
       "mistral3",
       mistral3},
      {"OLMo 2", {"Olmo2ForCausalLM"}, {"olmo2"}, "olmo2", olmo2},
      {"OLMo 3", {"Olmo3ForCausalLM"}, {"olmo3"}, "olmo2", olmo3},
      {"Phi-3, Phi-4, Phi-4-mini", {"Phi3ForCausalLM"}, {"phi3"}, "phi3", phi3},
      {"Qwen2 and 2.5", {"Qwen2ForCausalLM", "Qwen2Model"}, {"qwen2"}, "qwen2", qwen2},
      {"Qwen3", {"Qwen3ForCausalLM", "Qwen3Model"}, {"qwen3"}, "qwen3", qwen3},
      {"Qwen3.5",
       {"Qwen3_5ForCausalLM", "Qwen3_5ForConditionalGeneration"},
       {"qwen3_5_text", "qwen3_5"},
       "qwen35",
       qwen3_5},
  };
}

}  // namespace togguf::families
