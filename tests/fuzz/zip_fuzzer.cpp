#include "io/checkpoint/pytorch.h"
#include "tests/fuzz/target.h"
#include "tests/support/torch.h"

namespace togguf::fuzz {

void parse(std::string_view bytes) {
  for (const io::StoredTensor& tensor : io::read_pytorch(as_file(bytes))) require_inside_file(tensor);
}

std::vector<std::string> seeds() {
  const test::NamedBytes members = {{"m/data.pkl", test::pickled_state_dict({{"a", test::pickled_tensor({{6}, {1}})}})},
                                    {"m/byteorder", "little"},
                                    {"m/data/0", std::string(24, 'w')}};
  return {test::zip_bytes(members), test::zip_bytes(members, true)};
}

}  // namespace togguf::fuzz
