#include "families/registry.h"

namespace togguf::families {

Convert qwen3;
ConvertTower qwen3_audio_tower;

// Qwen3. The first releases wrap it in a "thinker", and name sections of RoPE that all turn alike for text and audio.
void qwen3_asr(const Checkpoint& source, Model& model) {
  qwen3(source.under_any({"thinker", ""}), model);
  // The source's template drops the user's text, in which llama.cpp marks the audio's place. This one gives the same
  // turns: the model expects one from the system, even if it is empty.
  model.metadata.set("tokenizer.chat_template",
                     "{% if messages[0].role != 'system' %}{{ '<|im_start|>system\\n<|im_end|>\\n' }}{% endif %}"
                     "{% for message in messages %}"
                     "{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}{% endfor %}"
                     "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}");
}

const Registration kQwen3Asr = {
    Family{.name = "Qwen3-ASR",
           .kind = FamilyKind::audio,
           .classes = {"Qwen3ASRForConditionalGeneration"},
           .model_types = {"qwen3_asr"},
           .architectures = {"qwen3"},
           .convert = qwen3_asr,
           .towers =
               Towers{.audio = qwen3_audio_tower, .audio_modules = {"thinker.audio_tower", "multi_modal_projector"}}},
};

}  // namespace togguf::families
