#pragma once

#include "families/tokenizer/tokenizer_files.h"
#include "families/tokenizer/vocabulary.h"

namespace togguf::families {

// Reads the folder's vocabulary, with its added tokens, from whichever files hold it. Fills `files.rules`.
Vocabulary read_vocabulary(TokenizerFiles& files, Notices& notices);

}  // namespace togguf::families
