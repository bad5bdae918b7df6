#include "io/checkpoint/safetensors.h"
#include "tests/fuzz/target.h"
#include "tests/support/weights.h"

namespace togguf::fuzz {

void parse(std::string_view bytes) {
  for (const io::StoredTensor& tensor : io::read_safetensors(as_file(bytes))) require_inside_file(tensor);
}

std::vector<std::string> seeds() {
  return {test::safetensors_bytes({test::weight("a", {2, 1}, {1, 2}, io::Dtype::BF16), test::weight("b", {}, {3})}),
          test::safetensors_bytes({test::weight("empty", {0, 4}, {})})};
}

}  // namespace togguf::fuzz
