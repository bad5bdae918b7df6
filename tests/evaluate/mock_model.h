#pragma once

#include <vector>

#include "evaluate/text/tokenizer.h"
#include "tests/support/scratch.h"
#include "tests/support/variables.h"

// The test program doubles as togguf-runtime, with a model whose inputs and logits are made up from the tokens.
namespace togguf::test {

// Bytes are their own tokens. "<s>" is the one special token, which also starts a text.
class ByteTokenizer : public evaluate::Tokenizer {
 public:
  static constexpr int32_t kStart = 256;
  static constexpr uint64_t kVocabulary = 257;

  std::optional<int32_t> first_token() const override { return kStart; }
  evaluate::Tokens tokenize(std::string_view text, bool parse_special) override;
  // "<s>ROLE:CONTENT" for each
  std::string format(const std::vector<evaluate::ChatMessage>& chat) override;
};

inline constexpr int32_t kMockExperts = 4;
// Of a token's two. The last expert is never chosen.
inline int32_t mock_expert(int32_t token, int32_t choice) { return (token + choice) % (kMockExperts - 1); }
std::vector<float> mock_input(int32_t token, uint64_t row, uint64_t columns);
std::vector<float> mock_logits(int32_t token, float noise);

// One layer with latent attention and experts. `noise` goes into its logits; NaN also into its inputs.
Path write_mock_model(const Path& path, float noise = 0, const std::string& token_prefix = "");
std::string random_letters(size_t count, uint32_t seed);

class MockRuntime {
 public:
  MockRuntime() { variables_.set("TOGGUF_TEST_AS_RUNTIME", "1"); }

  static Path program() { return canonical(Path("/proc/self/exe")); }
  // It is killed in place of sending its next input, after this many.
  void die_after(std::optional<int> inputs);

 private:
  Variables variables_;
};

}  // namespace togguf::test
