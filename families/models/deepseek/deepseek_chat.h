#pragma once

#include "families/architecture.h"

namespace togguf::families {

// From V3.2 on, DeepSeek ships a program in place of a chat template. This is its format for turns without tools.
inline TokenizerQuirks deepseek_chat_quirks() {
  return {.chat_template =
              "{{ bos_token }}"
              "{% for m in messages %}"
              "{% if m.role == 'system' %}{{ m.content }}"
              "{% elif m.role == 'assistant' %}<｜Assistant｜></think>{{ m.content }}<｜end▁of▁sentence｜>"
              "{% else %}<｜User｜>{{ m.content }}{% endif %}"
              "{% endfor %}"
              "{% if add_generation_prompt %}<｜Assistant｜>"
              "{% if thinking or enable_thinking %}<think>{% else %}</think>{% endif %}{% endif %}",
          .chats_by_code = true};
}

}  // namespace togguf::families
