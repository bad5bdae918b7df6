#include "families/tokenizer/tiktoken.h"
#include "tests/fuzz/target.h"

namespace togguf::fuzz {

void parse(std::string_view bytes) { families::parse_tiktoken(bytes, "tiktoken.model"); }

// a, b, ab and aba
std::vector<std::string> seeds() { return {"YQ== 0\nYg== 1\nYWI= 2\nYWJh 3\n"}; }

}  // namespace togguf::fuzz
