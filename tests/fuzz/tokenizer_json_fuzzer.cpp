#include "families/tokenizer/tokenizer_json.h"
#include "tests/fuzz/target.h"

namespace togguf::fuzz {

void parse(std::string_view bytes) { families::parse_tokenizer_json(bytes, "tokenizer.json"); }

std::vector<std::string> seeds() {
  return {R"({"added_tokens":[],"model":{"type":"BPE","vocab":{"a":0,"b":1,"ab":2},"merges":[["a","b"]]}})",
          R"({"model":{"type":"BPE","dropout":null,"vocab":{"a":0,"aa":1},"merges":["a a"]}})",
          R"({"model":{"type":"Unigram","unk_id":0,"vocab":[["<unk>",0],["a",-1.5]]}})"};
}

}  // namespace togguf::fuzz
