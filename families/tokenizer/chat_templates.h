#pragma once

#include "families/tokenizer/tokenizer_files.h"

namespace togguf::families {

// Writes the default chat template and the named ones, from the first place that has any, in Hugging Face's order.
void add_chat_templates(const TokenizerFiles& files, Metadata& keys, Notices& notices);

}  // namespace togguf::families
