#include "io/gguf/known_keys.h"

#include <fnmatch.h>

#include <array>
#include <string>

#include "base/text.h"

namespace togguf::io {
namespace {

struct KeyPatterns {
  KeyType type;
  std::string_view patterns;  // as for a shell, between spaces; "@" stands for the architecture
};

// The first match decides.
constexpr auto kKeyPatterns = std::to_array<KeyPatterns>({
    {{ValueType::string, true},
     "general.tags general.languages tokenizer.ggml.tokens tokenizer.ggml.merges tokenizer.chat_templates "
     "@.classifier.output_labels"},
    {{ValueType::i32, true}, "tokenizer.ggml.token_type @.rope.dimension_sections"},
    {{ValueType::f32, true}, "tokenizer.ggml.scores clip.vision.image_mean clip.vision.image_std"},
    {{ValueType::i32}, "general.sampling.top_k general.sampling.penalty_last_n general.sampling.mirostat"},
    {{ValueType::f32},
     "general.sampling.temp general.sampling.*_p general.sampling.xtc_* general.sampling.penalty_repeat "
     "general.sampling.mirostat_* adapter.lora.alpha @.*_epsilon @.*_softcapping @.*[._]scale @.rope.freq_base* "
     "@.rope.scale_linear @.rope.scaling.*factor @.rope.scaling.alpha @.rope.scaling.yarn_* "
     "@.attention.max_alibi_bias @.attention.clamp_kqv"},
    {{ValueType::boolean},
     "tokenizer.ggml.add_* tokenizer.ggml.remove_extra_whitespaces @.use_* @.has_* @.expert_weights_norm "
     "@.attention.causal @.rope.scaling.finetuned"},
    {{ValueType::u32},
     "general.file_type general.quantization_version general.*.count tokenizer.ggml.*_token_id "
     "tokenizer.ggml.token_type_count quantize.imatrix.*_count @.*_count @.*_count_* @.*_length @.*_length_* @.*_size "
     "@.*_rank @.*_layers @.*_interval @.*_token_id @.attention.sliding_window @.pooling_type @.expert_gating_func "
     "@.ssm.conv_kernel @.vision.image_*_pixels"},
    {{ValueType::string},
     "general.type general.architecture general.name general.author general.version general.organization "
     "general.basename general.finetune general.description general.quantized_by general.size_label general.license "
     "general.license.* general.url general.doi general.uuid general.repo_url general.source.* general.base_model.* "
     "general.dataset.* general.sampling.sequence tokenizer.ggml.model tokenizer.ggml.pre tokenizer.chat_template "
     "tokenizer.chat_template.* adapter.type quantize.imatrix.file quantize.imatrix.dataset @.rope.scaling.type "
     "@.*projector_type"},
});

}  // namespace

std::optional<KeyType> known_key_type(std::string_view key, std::string_view architecture) {
  std::string name(key);
  if (key.substr(0, key.find('.')) == architecture) name.replace(0, architecture.size(), "@");
  for (const auto& [type, patterns] : kKeyPatterns) {
    for (const std::string& pattern : split(patterns, ' ')) {
      if (fnmatch(pattern.c_str(), name.c_str(), 0) == 0) return type;
    }
  }
  return std::nullopt;
}

}  // namespace togguf::io
