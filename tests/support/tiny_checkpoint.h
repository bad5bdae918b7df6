#pragma once

#include <gmock/gmock.h>

#include "tests/support/scratch.h"
#include "togguf/synth.h"

namespace togguf::test {

// A folder with a small MoE checkpoint in "model", for tests that link the API.
class WithTinyCheckpoint : public testing::Test {
 protected:
  WithTinyCheckpoint() { synthesize_checkpoint(model_, {.shape = "tiny", .layers = 1, .experts = 2}); }

  Scratch scratch_;
  Path model_ = scratch_ / "model";
  Path shard_ = model_ / "model-00001-of-00001.safetensors";
  Path output_ = scratch_ / "out.gguf";
};

inline auto has_notice(const std::string& code) { return testing::Contains(testing::Field(&Notice::code, code)); }

}  // namespace togguf::test
